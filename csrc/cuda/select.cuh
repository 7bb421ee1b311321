// Top-K selection by one block, over ranks (common/ranking.h) that are computed on the fly.
//
// Each warp keeps the best 32 of its share of the rows in registers, and the block then merges the
// warps' lists. A longer answer takes one pass over the rows per 32 results: ranks are distinct, so
// each pass simply ignores those up to the last one found.
#pragma once

#include "common/ranking.h"
#include "cuda/launch.cuh"

namespace romo::cuda {

constexpr int kMaxThreads = 768;  // with 1024, each has too few registers on sm_80

// The lowest ranks that a warp has been offered, in order, one to a lane.
struct WarpList {
  double mine = kNoRank;
  double worst = kNoRank;  // of the first `count`

  // Every lane offers one rank.
  __device__ void offer(double rank, int count) {
    while (const unsigned lanes = __ballot_sync(kAllLanes, rank < worst)) {
      const int source = __ffs(lanes) - 1;
      const double inserted = __shfl_sync(kAllLanes, rank, source);
      const double before = __shfl_up_sync(kAllLanes, mine, 1);
      if (inserted < mine) mine = lane() > 0 && inserted < before ? before : inserted;
      if (lane() == source) rank = kNoRank;
      worst = __shfl_sync(kAllLanes, mine, count - 1);
    }
  }
};

// Calls emit(position, rank) once for each of the `count` lowest ranks in the warps' lists, and
// returns the last of them to every thread.
template <class Emit>
__device__ double merge(double mine, int count, Emit emit) {
  __shared__ double lists[kMaxThreads], last;
  lists[threadIdx.x] = mine;
  __syncthreads();
  if (lane() < count && mine < kNoRank) {
    int position = 0;
    for (int list = 0; list < warps(); ++list) {
      for (int i = 0; i < count; ++i) position += lists[list * kWarp + i] < mine;
    }
    if (position < count) emit(position, mine);
    if (position == count - 1) last = mine;
  }
  __syncthreads();
  return last;
}

// Finds the k lowest ranks of each of kQueries queries, and returns the first query's k-th.
//
// rank_row(row, ranks) is called by whole warps, so `row` may lie up to 31 past the end. It fills
// in the ranks of the rows that count, of which there must be k. emit(query, position, rank) is
// called by one thread per result.
template <int kQueries, class RankRow, class Emit>
__device__ double select(int64_t rows, int64_t k, RankRow rank_row, Emit emit) {
  double found[kQueries];
#pragma unroll
  for (int q = 0; q < kQueries; ++q) found[q] = -kNoRank;
  for (int64_t done = 0; done < k; done += kWarp) {
    const int count = k - done < kWarp ? k - done : kWarp;
    WarpList lists[kQueries];
    for (int64_t first = warp() * kWarp; first < rows; first += blockDim.x) {
      double ranks[kQueries];
#pragma unroll
      for (int q = 0; q < kQueries; ++q) ranks[q] = kNoRank;
      rank_row(first + lane(), ranks);
#pragma unroll
      for (int q = 0; q < kQueries; ++q) {
        lists[q].offer(ranks[q] > found[q] ? ranks[q] : kNoRank, count);
      }
    }
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      found[q] = merge(lists[q].mine, count,
                       [&](int position, double rank) { emit(q, done + position, rank); });
    }
  }
  return found[0];
}

}  // namespace romo::cuda
