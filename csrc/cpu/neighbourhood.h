// The arithmetic along the columns of one query's neighbours, which are read in place.
//
// `Vector` is Floats or Doubles. Z is the neighbours less the query if `centred`, and otherwise
// the neighbours themselves.
#pragma once

#include "cpu/gram.h"

namespace romo::cpu {
namespace {

template <class Vector>
struct Neighbourhood {
  using Real = Scalar<Vector>;
  static constexpr int kWidth = kLanes<Vector>;

  const float* query;
  Matrix pool;
  const int64_t* ids;
  int64_t k;
  bool centred;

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
    k >= 4 ? add_dots<5>(direction, out) : add_dots<1>(direction, out);
  }

 private:
  template <int kAtOnce>
  ROMO_INLINE void add_dots(const float* direction, Lane out) const {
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
};

}  // namespace
}  // namespace romo::cpu
