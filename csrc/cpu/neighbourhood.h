// The arithmetic along the columns of one query's neighbours, which are read in place.
//
// `Vector` is Floats or Doubles. Z is the neighbours less the query if `centred`, and otherwise
// the neighbours themselves.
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

constexpr int kGramTile = 3;       // 3 x 3 sums and their 6 operands fit in 16 registers
constexpr int kPanelVectors = 65;  // odd, to spread a panel's rows over the cache's sets

template <class Vector>
struct Neighbourhood {
  using Real = Scalar<Vector>;
  static constexpr int kWidth = kLanes<Vector>;

  const float* query;
  Matrix pool;
  const int64_t* ids;
  int64_t k;
  bool centred;

  // Adds Z Z' to a packed triangle. Unless `centred`, Z q follows it: the query is a last row.
  // `scratch` holds k + 1 rows of kPanelVectors.
  void add_products(const int64_t* next_ids, void* scratch, Lane products) const {
    Vector* const panel = static_cast<Vector*>(scratch);
    const int64_t stride = std::min<int64_t>(ceil_div(pool.width, kWidth) | 1, kPanelVectors);
    const int64_t rows = centred ? k : k + 1;
    const Real moved = centred;
    Vector* const origin = panel + k * stride;
    for (int64_t first = 0; first < pool.width; first += stride * kWidth) {
      const int64_t count = std::min(stride * kWidth, pool.width - first);
      for_columns<Vector>(
          count, ROMO_COLUMNS(c) { origin[c.first / kWidth] = c.read(query + first); });
      for (int64_t i = 0; i < k; ++i) {
        const float* row = pool.row(ids[i]) + first;
        Vector *to = panel + i * stride, *from = origin;
        for_columns<Vector>(count, ROMO_COLUMNS(c) { *to++ = c.read(row) - moved * *from++; });
      }
      // While this panel is multiplied, the next is fetched: this query's, or else the next one's.
      const bool last = first + count == pool.width;
      const int64_t *coming = last ? next_ids : ids, from = last ? 0 : first + count;
      for (int64_t i = 0, fetched = 0; i < rows; i += kGramTile) {
        for (int64_t j = 0; j <= i; j += kGramTile) {
          if (fetched < k)
            prefetch(pool.row(coming[fetched++]) + from, std::min(count, pool.width - from));
          multiply<kGramTile>(panel, stride, ceil_div(count, kWidth), i, rows - i, j, products);
        }
      }
    }
  }

  // out = of_query * q + factor * Z' coefficients
  void combine(Lane coefficients, double factor, Real of_query, float* out) const {
    constexpr int kAtOnce = 4;  // vectors, so that their sums overlap in time
    const auto some = [&](auto... columns) __attribute__((always_inline)) {
      const Vector q[] = {columns.read(query)...};
      Vector sums[sizeof...(columns)] = {};
      for (int64_t i = 0; i < k; ++i) {
        const Real coefficient = factor * coefficients[i], moved = centred;
        const Vector x[] = {columns.read(pool.row(ids[i]))...};
        ROMO_UNROLL for (size_t v = 0; v < sizeof...(columns); ++v) {
          sums[v] += coefficient * (x[v] - moved * q[v]);
        }
      }
      int v = 0;
      ((columns.write(out, sums[v] + of_query * q[v]), ++v), ...);
    };
    int64_t c = 0;
    for (; c + kAtOnce * kWidth <= pool.width; c += kAtOnce * kWidth) {
      using Whole = Columns<Vector>;
      some(Whole{c}, Whole{c + kWidth}, Whole{c + 2 * kWidth}, Whole{c + 3 * kWidth});
    }
    for_columns<Vector>(
        pool.width - c, ROMO_COLUMNS(columns) {
          columns.first += c;
          some(columns);
        });
  }

  // out += Z direction
  void add_dots(const float* direction, Lane out) const {
    constexpr int kAtOnce = 5;
    const Real moved = centred;
    for (int64_t first = 0; first < k; first += kAtOnce) {
      const float* rows[kAtOnce];
      Vector sums[kAtOnce] = {};
      for (int i = 0; i < kAtOnce; ++i) rows[i] = pool.row(ids[std::min(first + i, k - 1)]);
      for_columns<Vector>(
          pool.width, ROMO_COLUMNS(c) {
            const Vector origin = moved * c.read(query), along = c.read(direction);
            ROMO_UNROLL for (int i = 0; i < kAtOnce; ++i) sums[i] +=
                (c.read(rows[i]) - origin) * along;
          });
      ROMO_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        if (first + i < k) out[first + i] += sum(sums[i]);
      }
    }
  }

 private:
  static ROMO_INLINE void prefetch(const float* from, int64_t count) {
    for (int64_t c = 0; c < count; c += 16) __builtin_prefetch(from + c, 0, 2);
  }

  // The products of up to kRows of the panel's rows from i with kGramTile of them from j.
  template <int kRows>
  ROMO_INLINE void multiply(const Vector* panel, int64_t stride, int64_t vectors, int64_t i,
                            int64_t rows, int64_t j, Lane products) const {
    if constexpr (kRows > 1) {
      if (rows < kRows) return multiply<kRows - 1>(panel, stride, vectors, i, rows, j, products);
    }
    if (i == j) return multiply_part<kRows, true>(panel, stride, vectors, i, j, products);
    multiply_part<kRows, false>(panel, stride, vectors, i, j, products);
  }

  template <int kRows, bool kDiagonal>
  ROMO_INLINE void multiply_part(const Vector* panel, int64_t stride, int64_t vectors, int64_t i,
                                 int64_t j, Lane products) const {
    Vector sums[kRows][kGramTile] = {};
    for (int64_t v = 0; v < vectors; ++v) {
      ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
        ROMO_UNROLL for (int c = 0; c < (kDiagonal ? r + 1 : kGramTile); ++c) {
          sums[r][c] += panel[(i + r) * stride + v] * panel[(j + c) * stride + v];
        }
      }
    }
    ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
      ROMO_UNROLL for (int c = 0; c < (kDiagonal ? r + 1 : kGramTile); ++c) {
        if (!kDiagonal || j + c < k) products[triangle(i + r) + j + c] += sum(sums[r][c]);
      }
    }
  }
};

}  // namespace
}  // namespace romo::cpu
