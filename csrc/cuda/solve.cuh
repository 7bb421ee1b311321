// One ridge system (common/ridge_solve.h), factored by a block and solved by a warp.
//
// The factor is C P C', where C is lower triangular and P holds the inverses of its diagonal.
// Unlike Cholesky's, a column of C needs no scaling, so one barrier per column is enough.
#pragma once

#include "common/ridge_solve.h"
#include "cuda/block.cuh"

namespace romo::cuda {

__device__ inline double* row_of(const RidgeSystem<double>& system, int i) {
  return system.matrix + i * (i + 1) / 2;
}

// Leaves C under the diagonal, and P on it.
__device__ inline void factor(const RidgeSystem<double>& system, double ridge) {
  const int k = system.k;
  __shared__ double shift;
  if (threadIdx.x == 0) shift = system.shift(ridge);
  __syncthreads();
  const auto pivot = [&](int j) { return 1 / larger(shift, row_of(system, j)[j] + shift); };
  const Team team{k <= 8 ? 4 : k <= 32 ? 8 : 16};
  for (int j = 0; j + 1 < k; ++j) {
    double inverse = 0;
    team.share(j + 1, k, [&](int i) {
      if (i >= k) return;
      if (inverse == 0) inverse = pivot(j);
      double* const row = row_of(system, i);
      const double multiple = row[j] * inverse;
      for (int c = j + 1 + team.member(); c <= i; c += team.size) {
        row[c] -= multiple * row_of(system, c)[j];
      }
    });
    __syncthreads();
  }
  share(k, [&](int j) { row_of(system, j)[j] = pivot(j); });
  __syncthreads();
}

// x <- (C P C')^-1 x
__device__ inline void solve_in_warp(const RidgeSystem<double>& system, double* x) {
  const int k = system.k;
  for (int j = 0; j + 1 < k; ++j) {
    __syncwarp();
    const double known = x[j] * row_of(system, j)[j];
    for (int i = j + 1 + lane(); i < k; i += kWarp) x[i] -= row_of(system, i)[j] * known;
  }
  for (int j = k - 1; j > 0; --j) {
    __syncwarp();
    const double known = x[j] * row_of(system, j)[j];
    for (int c = lane(); c < j; c += kWarp) x[c] -= row_of(system, j)[c] * known;
  }
  __syncwarp();
  for (int j = lane(); j < k; j += kWarp) x[j] *= row_of(system, j)[j];
  __syncwarp();
}

}  // namespace romo::cuda
