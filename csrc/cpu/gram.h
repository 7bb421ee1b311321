// The products Z Z' that ridge aggregation solves with, as a packed triangle. In the affine form Z
// is the neighbours less the query. In the others it is the neighbours, and Z q follows: the query
// is a last row. The rows are copied into a *panel*, a few columns at a time.
#pragma once

#include "common/ridge_solve.h"
#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// One lane of an array of vectors.
struct Lane {
  double* first;
  Lane(Doubles* vectors, int lane) : first(reinterpret_cast<double*>(vectors) + lane) {}
  double& operator[](int64_t i) const { return first[i * kDoubles]; }
};

class Gram {
 public:
  explicit Gram(const RidgeProblem& problem)
      : problem_(problem),
        k_(problem.k),
        width_(problem.pool.width),
        centred_(problem.normalization == Normalization::kAffine),
        panel_((k_ + 1) * kPanelVectors * kFloats) {}

  // In float32, for one query: a vector holds some of a row's columns.
  void of_query(int64_t q, Lane products) const {
    Floats* const panel = reinterpret_cast<Floats*>(panel_.at(0));
    const int64_t stride = std::min<int64_t>(ceil_div(width_, kFloats) | 1, kPanelVectors);
    const int64_t* const ids = problem_.ids + q * k_;
    const float moved = centred_, *query = problem_.queries.row(q);
    Floats* const origin = panel + k_ * stride;
    for (int64_t i = 0; i < triangle(k_) + k_; ++i) products[i] = 0;
    for (int64_t first = 0; first < width_; first += stride * kFloats) {
      const int64_t count = std::min(stride * kFloats, width_ - first);
      for_columns<Floats>(
          count, ROMO_COLUMNS(c) { origin[c.first / kFloats] = c.read(query + first); });
      for (int64_t i = 0; i < k_; ++i) {
        const float* row = problem_.pool.row(ids[i]) + first;
        Floats *to = panel + i * stride, *from = origin;
        for_columns<Floats>(count, ROMO_COLUMNS(c) { *to++ = c.read(row) - moved * *from++; });
      }
      // While this panel is multiplied, the next is fetched: this query's, or else the next one's.
      const bool last = first + count == width_;
      const int64_t* coming = ids + (last && q + 1 < problem_.queries.rows) * k_;
      const int64_t from = last ? 0 : first + count, *const end = coming + k_;
      multiply(
          panel, stride, ceil_div(count, kFloats),
          [&](int64_t at, Floats v) __attribute__((always_inline)) { products[at] += sum(v); },
          [&]() __attribute__((always_inline)) {
            for (int i = 0; i < 2 && coming < end; ++i) {
              const float* row = problem_.pool.row(*coming++) + from;
              for (int64_t c = 0; c < std::min(count, width_ - from); c += 16) {
                __builtin_prefetch(row + c, 0, 2);
              }
            }
          });
    }
  }

  // In float64, for kDoubles queries from this one: a vector holds one column of a row for each.
  // Past the batch's end, lanes repeat its last query.
  void of_bundle(int64_t first_query, Doubles* products) const {
    constexpr int64_t kColumns = kPanelVectors - 1;
    Doubles* const panel = reinterpret_cast<Doubles*>(panel_.at(0));
    const int64_t stride = std::min(round_up(width_, kDoubles), kColumns) + 1;
    int64_t queries[kDoubles];
    for (int lane = 0; lane < kDoubles; ++lane) {
      queries[lane] = std::min(first_query + lane, problem_.queries.rows - 1);
    }
    std::fill_n(products, triangle(k_) + k_, Doubles{});
    for (int64_t first = 0; first < width_; first += kColumns) {
      const int64_t count = std::min(kColumns, width_ - first);
      for (int64_t i = k_; i >= 0; --i) {
        const float* rows[kDoubles];
        ROMO_UNROLL for (int lane = 0; lane < kDoubles; ++lane) {
          const int64_t q = queries[lane];
          rows[lane] =
              i == k_ ? problem_.queries.row(q) : problem_.pool.row(problem_.ids[q * k_ + i]);
        }
        const bool moved = centred_ && i < k_;
        Doubles *const to = panel + i * stride, *const origin = panel + k_ * stride;
        for_columns(
            count, ROMO_COLUMNS(c) {
              Doubles block[kDoubles];
              ROMO_UNROLL for (int j = 0; j < kDoubles; ++j) block[j] = c.read(rows[j] + first);
              transpose(block);
              ROMO_UNROLL for (int j = 0; j < kDoubles; ++j) {
                to[c.first + j] = moved ? block[j] - origin[c.first + j] : block[j];
              }
            });
      }
      multiply(
          panel, stride, count,
          [&](int64_t at, Doubles v) __attribute__((always_inline)) { products[at] += v; }, [] {});
    }
  }

 private:
  static constexpr int kTile = kFloats == 16 ? 4 : 3;  // its sums and operands fit the registers
  static constexpr int kPanelVectors = 65;  // odd, to spread a panel's rows over the cache's sets

  // Calls add(place in the triangle, two rows' products lane by lane), and before_tile().
  template <class Vector, class Add, class BeforeTile>
  ROMO_INLINE void multiply(const Vector* panel, int64_t stride, int64_t vectors, Add add,
                            BeforeTile before_tile) const {
    const int64_t rows = centred_ ? k_ : k_ + 1;
    for (int64_t i = 0; i < rows; i += kTile) {
      for (int64_t j = 0; j <= i; j += kTile) {
        before_tile();
        multiply_tile<kTile>(panel, stride, vectors, i, rows - i, j, add);
      }
    }
  }

  // Up to kRows of the panel's rows from i, with kTile of them from j.
  template <int kRows, bool kDiagonal = false, class Vector, class Add>
  ROMO_INLINE void multiply_tile(const Vector* panel, int64_t stride, int64_t vectors, int64_t i,
                                 int64_t rows, int64_t j, Add add) const {
    if constexpr (!kDiagonal) {
      if constexpr (kRows > 1) {
        if (rows < kRows) return multiply_tile<kRows - 1>(panel, stride, vectors, i, rows, j, add);
      }
      if (i == j) return multiply_tile<kRows, true>(panel, stride, vectors, i, rows, j, add);
    }
    Vector sums[kRows][kTile] = {};
    for (int64_t v = 0; v < vectors; ++v) {
      ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
        ROMO_UNROLL for (int c = 0; c < (kDiagonal ? r + 1 : kTile); ++c) {
          sums[r][c] += panel[(i + r) * stride + v] * panel[(j + c) * stride + v];
        }
      }
    }
    ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
      ROMO_UNROLL for (int c = 0; c < (kDiagonal ? r + 1 : kTile); ++c) {
        if (!kDiagonal || j + c < k_) add(triangle(i + r) + j + c, sums[r][c]);
      }
    }
  }

  const RidgeProblem& problem_;
  const int64_t k_, width_;
  const bool centred_;
  const Buffer<float> panel_;
};

}  // namespace
}  // namespace romo::cpu
