// The small linear algebra of ridge aggregation (Eq. 6 and 7), and its derivative.
//
// With the K neighbours as the rows of X, every normalisation solves (Z Z' + ridge I) v = b:
//   affine      Z = X - q   b = 1     w = v / sum(v)
//   sum, l1     Z = X       b = X q   w = v / sum(v), or v / sum(|v|)
//
// `Real` is a double, or a vector that holds one query in each lane.
#pragma once

#include "common/arithmetic.h"

namespace romo {

constexpr int64_t kMaxNeighbours = 1024;

// Where row i starts in a packed lower triangle; also the size of one with i rows.
ROMO_SHARED int64_t triangle(int64_t i) { return i * (i + 1) / 2; }

// The doubles that one query's system takes.
ROMO_SHARED int64_t ridge_system_size(int64_t k) { return triangle(k) + 2 * k + 1; }

// The doubles saved for a batch. Up to 8 queries are interleaved, so the count is rounded up.
ROMO_SHARED int64_t ridge_saved_size(int64_t queries, int64_t k) {
  return (queries + 7) / 8 * 8 * ridge_system_size(k);
}

template <class Real>
struct RidgeSystem {
  int64_t k;
  Normalization normalization;
  Real* matrix;    // Z Z' as a packed lower triangle; then its factor, with the diagonal inverted
  Real* solution;  // b; then v
  Real* weights;   // w
  Real* scale;     // 1 / denominator, or 0 where that vanishes and the weights are uniform

  ROMO_SHARED RidgeSystem(Real* memory, int64_t k, Normalization normalization)
      : k(k),
        normalization(normalization),
        matrix(memory),
        solution(matrix + triangle(k)),
        weights(solution + k),
        scale(weights + k) {}

  // From Z Z' and b to the weights, by Cholesky. A GPU has its own `forward` and `backward`.
  ROMO_SHARED void forward(double ridge) const {
    const Real added = shift(ridge);
    for (int64_t j = 0; j < k; ++j) {
      pivot(j, added);
      int64_t i = j + 1;
      for (; i + 4 <= k; i += 4) eliminate<4>(i, j);
      for (; i < k; ++i) eliminate<1>(i, j);
    }
    solve(solution);
    normalise();
  }

  // From the gradient of w to that of b, in place. Calling it a, the gradient of Z is
  // -(a v' + v a') Z.
  ROMO_SHARED void backward(Real* gradient) const {
    normalise_backward(gradient);
    solve(gradient);
  }

  // A ridge below the matrix's own rounding error is raised to it, so that no pivot can fail.
  ROMO_SHARED Real shift(double ridge) const {
    Real trace{};
    for (int64_t i = 0; i < k; ++i) trace += matrix[triangle(i) + i];
    return larger(Real{} + ridge, 0x1p-50 * trace);
  }

  // From v to w.
  ROMO_SHARED void normalise() const {
    Real total{}, magnitude{};
    for (int64_t i = 0; i < k; ++i) {
      total += solution[i];
      magnitude += absolute(solution[i]);
    }
    if (normalization == Normalization::kL1) total = magnitude;
    const auto defined = absolute(total) > 1e-12 * magnitude + 1e-300;
    *scale = defined ? 1.0 / total : Real{};
    for (int64_t i = 0; i < k; ++i) weights[i] = defined ? solution[i] * *scale : Real{} + 1.0 / k;
  }

  // From the gradient of w to that of v, in place.
  ROMO_SHARED void normalise_backward(Real* gradient) const {
    Real along_weights{};
    for (int64_t i = 0; i < k; ++i) along_weights += gradient[i] * weights[i];
    for (int64_t i = 0; i < k; ++i) {
      Real shared = along_weights;
      if (normalization == Normalization::kL1) {
        shared = solution[i] > 0 ? shared : (solution[i] < 0 ? -shared : Real{});
      }
      gradient[i] = (gradient[i] - shared) * *scale;
    }
  }

 private:
  // The diagonal entry of L's column j.
  ROMO_SHARED void pivot(int64_t j, Real shift) const {
    Real* row = matrix + triangle(j);
    Real square = row[j] + shift;
    for (int64_t c = 0; c < j; ++c) square -= row[c] * row[c];
    row[j] = 1.0 / square_root(larger(shift, square));
  }

  // Column j of L, for several rows at once so that their sums overlap in time.
  template <int kRows>
  ROMO_SHARED void eliminate(int64_t first, int64_t j) const {
    const Real* pivot_row = matrix + triangle(j);
    Real* row[kRows];
    Real sum[kRows];
    for (int r = 0; r < kRows; ++r) sum[r] = (row[r] = matrix + triangle(first + r))[j];
    for (int64_t c = 0; c < j; ++c) {
      for (int r = 0; r < kRows; ++r) sum[r] -= row[r][c] * pivot_row[c];
    }
    for (int r = 0; r < kRows; ++r) row[r][j] = sum[r] * pivot_row[j];
  }

  // x <- (L L')^-1 x
  ROMO_SHARED void solve(Real* x) const {
    for (int64_t i = 0; i < k; ++i) {
      const Real* row = matrix + triangle(i);
      Real sum = x[i];
      for (int64_t c = 0; c < i; ++c) sum -= row[c] * x[c];
      x[i] = sum * row[i];
    }
    for (int64_t i = k - 1; i >= 0; --i) {
      const Real* row = matrix + triangle(i);
      const Real known = x[i] *= row[i];
      for (int64_t c = 0; c < i; ++c) x[c] -= row[c] * known;
    }
  }
};

}  // namespace romo
