// Exact measures of rows, in float64.
#pragma once

#include "common/arithmetic.h"
#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// No row of finite float32 reaches this squared length, and no key of rows below it overflows.
constexpr double kTooLong = 1e84;

// Calls body(pointer to the row's floats or doubles).
template <class Body>
ROMO_INLINE auto with_row(Rows rows, int64_t r, Body body) {
  return rows.doubles ? body(rows.row<double>(r)) : body(rows.row<float>(r));
}
#define ROMO_ROW(name) [&](const auto* name) __attribute__((always_inline))

// One column's share of a key: towards the squared distance, or towards the dot product.
template <bool kDistance>
ROMO_INLINE Doubles accumulate(Doubles query, Doubles row, Doubles total) {
  return kDistance ? multiply_add(query - row, query - row, total)
                   : multiply_add(query, row, total);
}

// Adds to each row's lanes what sums to its squared distance from a query, or to their dot product.
template <bool kDistance, class Q, class T, int kRows>
ROMO_INLINE void measure(const Q* query, const T* const* rows, int64_t width,
                         Doubles (&totals)[kRows]) {
  for_columns(
      width, ROMO_COLUMNS(columns) {
        const Doubles q = columns.read(query);
        ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
          totals[r] = accumulate<kDistance>(q, columns.read(rows[r]), totals[r]);
        }
      });
}

// The squared distance or the dot product of a row and some doubles.
template <bool kDistance>
double measure(Rows rows, int64_t r, const double* other) {
  Doubles total[1] = {};
  with_row(rows, r, ROMO_ROW(row) { measure<kDistance>(row, &other, rows.width, total); });
  return sum(total[0]);
}

inline double squared_length(Rows rows, int64_t r) {
  return with_row(
      rows, r, ROMO_ROW(row) {
        Doubles totals[4] = {}, rest[1] = {};
        int64_t c = 0;
        for (; c + 4 * kDoubles <= rows.width; c += 4 * kDoubles) {
          ROMO_UNROLL for (int i = 0; i < 4; ++i) {
            const Doubles x = widen(row + c + i * kDoubles);
            totals[i] = multiply_add(x, x, totals[i]);
          }
        }
        row += c;
        measure<false>(row, &row, rows.width - c, rest);
        return sum((totals[0] + totals[1]) + (totals[2] + totals[3]) + rest[0]);
      });
}

inline bool is_whole(Rows rows, int64_t r) {
  constexpr double kRounder = 0x1.8p52;  // adding it leaves no bits for a fraction
  Longs whole = ~Longs{};
  with_row(
      rows, r, ROMO_ROW(row) {
        for_columns(
            rows.width,
            ROMO_COLUMNS(c) { whole &= (c.read(row) + kRounder) - kRounder == c.read(row); });
      });
  return lanes_set(whole) == (1u << kDoubles) - 1;
}

[[noreturn]] inline void refuse_non_finite(const char* what, int64_t row) {
  throw std::invalid_argument("row " + std::to_string(row) + " of the " + what +
                              " holds NaN or infinity (or a value too large for float32)");
}

inline double checked_squared_length(Rows rows, int64_t row, const char* what) {
  const double squared = squared_length(rows, row);
  if (!(squared < kTooLong)) refuse_non_finite(what, row);
  return squared;
}

// The root mean square distance of the rows from their mean; 1 if they are all equal. The parts
// that are summed depend on the shape alone, so the result is the same on any number of threads.
inline double checked_spread(Rows pool) {
  const int64_t parts = std::clamp<int64_t>(pool.rows / 256, 1, 64);
  const int64_t stride = round_up(pool.width, 64);
  const Buffer<double> sums(parts * stride);
  std::vector<double> squares(parts);
  run_tasks(parts, threads_for(pool.rows * (pool.width + 4.0)), [&](int64_t part) {
    double* column_sums = sums.at(part * stride);
    std::fill_n(column_sums, stride, 0.0);
    Doubles total{};
    with_row(
        pool, 0, ROMO_ROW(origin) {
          for (int64_t r = pool.rows * part / parts; r < pool.rows * (part + 1) / parts; ++r) {
            for_columns(
                pool.width, ROMO_COLUMNS(columns) {
                  const Doubles x = columns.read(origin + r * pool.width) - columns.read(origin);
                  *reinterpret_cast<Doubles*>(column_sums + columns.first) += x;
                  total += x * x;
                });
          }
        });
    squares[part] = sum(total);
  });
  const double total = std::accumulate(squares.begin(), squares.end(), 0.0);
  if (!(total + squared_length(pool, 0) < kTooLong / 2)) {
    for (int64_t r = 0; r < pool.rows; ++r) checked_squared_length(pool, r, "pool");
  }
  double variance = total / pool.rows;
  for (int64_t c = 0; c < pool.width; ++c) {
    double mean = 0;
    for (int64_t part = 0; part < parts; ++part) mean += sums[part * stride + c] / pool.rows;
    variance -= mean * mean;
  }
  return variance > 0 ? std::sqrt(variance) : 1;
}

// Row i of `count` that are spread evenly over the pool.
inline int64_t sampled_row(int64_t i, int64_t count, int64_t rows) {
  return rows * (2 * i + 1) / (2 * count);
}

}  // namespace
}  // namespace romo::cpu
