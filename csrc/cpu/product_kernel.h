// The covariance Π (1 - share + share k(r)) over columns, where r is a column's scaled distance.
//
// k(r) = (1 - r)^5 (8r² + 5r + 1) is Wendland's function. It is as smooth as Matérn 5/2, needs no
// exponential, and is 0 from r = 1 on, so codes that lie far apart make it a test of equality.
#pragma once

#include "cpu/learner_problems.h"

namespace romo::cpu {
namespace {

// Calls body(task, member, row) for each row of the covariances.
template <class Body>
void for_covariance_rows(const ProductProblem& p, Body body) {
  run_ranges(p.members * p.rows, 1.0 * p.width * p.count, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) body(task, task / p.rows, task % p.rows);
  });
}

void product_row(const ProductProblem& p, int64_t task, int64_t member, int64_t row) {
  double* __restrict out = p.covariances + task * p.count;
  std::fill_n(out, p.count, 1.0);
  for (int64_t column = 0; column < p.width; ++column) {
    const double *anchors = p.anchors + column * p.count, point = p.points[row * p.width + column];
    const double scale = p.scales[member * p.width + column];
    const double share = p.shares[member * p.width + column];
#pragma omp simd
    for (int64_t i = 0; i < p.count; ++i) {
      const double far = __builtin_fabs(point - anchors[i]) * scale, r = far < 1 ? far : 1;
      const double u = 1 - r, u2 = u * u;
      out[i] *= 1 - share + share * u2 * u2 * u * ((8 * r + 5) * r + 1);
    }
  }
}

// For each column: the row's part of the gradient by its point, its scale and its share.
void product_row_gradients(const ProductProblem& p, int64_t task, int64_t member, int64_t row,
                           const double* upstream, double* out) {
  const double* covariances = p.covariances + task * p.count;
  for (int64_t column = 0; column < p.width; ++column, out += 3) {
    const double *anchors = p.anchors + column * p.count, point = p.points[row * p.width + column];
    const double scale = p.scales[member * p.width + column];
    const double share = p.shares[member * p.width + column];
    double by_point = 0, by_scale = 0, by_share = 0;
#pragma omp simd reduction(+ : by_point, by_scale, by_share)
    for (int64_t i = 0; i < p.count; ++i) {
      const double gap = point - anchors[i], far = __builtin_fabs(gap) * scale;
      const double r = far < 1 ? far : 1, u = 1 - r, u4 = u * u * u * u;
      const double drop = u4 * u * ((8 * r + 5) * r + 1) - 1;
      const double others = upstream[i] * covariances[i] / (1 + share * drop);
      const double slope = others * u4 * (4 * r + 1) * gap;  // k'(r) = -14 r (1 - r)^4 (4r + 1)
      by_point += slope, by_scale += slope * gap, by_share += others * drop;
    }
    out[0] = -14 * share * scale * scale * by_point;
    out[1] = -14 * share * scale * by_scale;
    out[2] = by_share;
  }
}

void product_forward(const ProductProblem& p) {
  for_covariance_rows(
      p, [&](int64_t task, int64_t member, int64_t row) { product_row(p, task, member, row); });
}

void product_backward(const ProductProblem& p, const double* upstream, double* gradients) {
  for_covariance_rows(p, [&](int64_t task, int64_t member, int64_t row) {
    product_row_gradients(p, task, member, row, upstream + task * p.count,
                          gradients + task * p.width * 3);
  });
}

}  // namespace
}  // namespace romo::cpu
