// The covariance Π (1 - share + share k(r)) over columns, where r is a column's scaled distance.
//
// k(r) = (1 - r)^5 (8r² + 5r + 1) is Wendland's function. It is as smooth as Matérn 5/2, needs no
// exponential, and is 0 from r = 1 on, so codes that lie far apart make it a test of equality.
#pragma once

#include "cpu/learner_problems.h"
#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// r, which stops at 1.
ROMO_INLINE Doubles scaled_distance(Doubles gap, double scale) {
  return min((Doubles)((Longs)gap & INT64_MAX) * scale, splat(1.0));
}

// 1 - share + share k(r)
ROMO_INLINE Doubles column_factor(Doubles r, double share) {
  const Doubles u = 1 - r, u2 = u * u;
  const Doubles rest =
      multiply_add(multiply_add(splat(8 * share), r, splat(5 * share)), r, splat(share));
  return multiply_add(u2 * u2, u * rest, splat(1 - share));
}

// Some anchors' covariances with some rows, for one member.
//
// A search asks about rows that differ in few columns. So the columns are multiplied in groups, and
// a group's product is kept while its columns stay the same. No answer depends on what was kept.
class ProductTile {
 public:
  static constexpr int64_t kAnchors = 256, kRows = 256;

  explicit ProductTile(const ProductProblem& p)
      : p_(p),
        group_(1 + std::sqrt(p.width / kFactorCost)),
        stride_(round_up(std::min(kAnchors, p.count), kDoubles)),
        products_((1 + ceil_div(p.width, group_)) * stride_) {
    std::fill_n(products_.at(0), stride_, 1.0);
  }

  void fill(int64_t member, int64_t first_row, int64_t first_anchor) const {
    const int64_t count = std::min(kAnchors, p_.count - first_anchor), width = p_.width;
    const double* const ones = products_.at(0);
    for (int64_t row = first_row; row < std::min(p_.rows, first_row + kRows); ++row) {
      const double* const point = p_.points + row * width;
      double* product = products_.at(stride_);
      for (int64_t first = 0; first < width; first += group_, product += stride_) {
        const int64_t end = std::min(width, first + group_);
        if (row > first_row && std::equal(point + first, point + end, point + first - width))
          continue;
        for (int64_t c = first; c < end; ++c) {
          const double* const anchors = p_.anchors + c * p_.count + first_anchor;
          const double* const before = c == first ? ones : product;
          const double x = point[c], scale = p_.scales[member * width + c];
          const double share = p_.shares[member * width + c];
          for_columns(
              count, ROMO_COLUMNS(i) {
                const Doubles r = scaled_distance(x - i.read(anchors), scale);
                store(product + i.first, load<Doubles>(before + i.first) * column_factor(r, share));
              });
        }
      }
      double* const out = p_.covariances + (member * p_.rows + row) * p_.count + first_anchor;
      for_columns(
          count, ROMO_COLUMNS(i) {
            Doubles total = splat(1.0);
            for (const double* at = ones + stride_; at < product; at += stride_) {
              total *= load<Doubles>(at + i.first);
            }
            i.write(out, total);
          });
    }
  }

 private:
  static constexpr double kFactorCost = 6;  // of computing one, over that of multiplying by it

  const ProductProblem& p_;
  const int64_t group_, stride_;
  const Buffer<double> products_;  // ones, and then each group's
};

// For each column: the row's part of the gradient by its point, its scale and its share.
void product_row_gradients(const ProductProblem& p, int64_t task, int64_t member, int64_t row,
                           const double* upstream, double* out) {
  const double* covariances = p.covariances + task * p.count;
  for (int64_t column = 0; column < p.width; ++column, out += 3) {
    const double *anchors = p.anchors + column * p.count, point = p.points[row * p.width + column];
    const double scale = p.scales[member * p.width + column];
    const double share = p.shares[member * p.width + column];
    Doubles by_point{}, by_scale{}, by_share{};
    for_columns(
        p.count, ROMO_COLUMNS(i) {
          const Doubles gap = point - i.read(anchors), r = scaled_distance(gap, scale);
          const Doubles u = 1 - r, u4 = (u * u) * (u * u), drop = column_factor(r, 1) - 1;
          const Doubles others = i.read(upstream) * i.read(covariances) / (1 + share * drop);
          const Doubles slope =
              others * u4 * (4 * r + 1) * gap;  // k'(r) = -14 r (1 - r)^4 (4r + 1)
          by_point += slope, by_scale += slope * gap, by_share += others * drop;
        });
    out[0] = -14 * share * scale * scale * sum(by_point);
    out[1] = -14 * share * scale * sum(by_scale);
    out[2] = sum(by_share);
  }
}

void product_forward(const ProductProblem& p) {
  constexpr int64_t kAnchors = ProductTile::kAnchors, kRows = ProductTile::kRows;
  const int64_t across = ceil_div(p.count, kAnchors), down = ceil_div(p.rows, kRows);
  const double cycles = 1.0 * p.width * std::min(p.count, kAnchors) * std::min(p.rows, kRows);
  run_ranges(p.members * across * down, cycles, [&](int64_t begin, int64_t end) {
    const ProductTile tile(p);
    for (int64_t t = begin; t < end; ++t) {
      tile.fill(t / across / down, t % down * kRows, t / down % across * kAnchors);
    }
  });
}

void product_backward(const ProductProblem& p, const double* upstream, double* gradients) {
  run_ranges(p.members * p.rows, 1.0 * p.width * p.count, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      product_row_gradients(p, task, task / p.rows, task % p.rows, upstream + task * p.count,
                            gradients + task * p.width * 3);
    }
  });
}

}  // namespace
}  // namespace romo::cpu
