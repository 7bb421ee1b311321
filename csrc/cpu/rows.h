// Exact measures of float32 rows, in float64, where no finite float32 overflows.
#pragma once

#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// One column's share of a key: towards the squared distance, or towards the dot product.
template <bool kDistance>
ROMO_INLINE Doubles accumulate(Doubles query, Doubles row, Doubles total) {
  return kDistance ? multiply_add(query - row, query - row, total)
                   : multiply_add(query, row, total);
}

// Squared distances or dot products from a query to kRows rows. A row's result does not depend on
// its companions.
template <bool kDistance, int kRows>
ROMO_INLINE void measure(const float* query, const float* const* rows, int64_t width, double* out) {
  Doubles totals[kRows] = {};
  for_columns(
      width, ROMO_COLUMNS(columns) {
        const Doubles q = columns.read(query);
        ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
          totals[r] = accumulate<kDistance>(q, columns.read(rows[r]), totals[r]);
        }
      });
  ROMO_UNROLL for (int r = 0; r < kRows; ++r) out[r] = sum(totals[r]);
}

inline double squared_length(const float* row, int64_t width) {
  Doubles totals[4] = {};
  int64_t c = 0;
  for (; c + 4 * kDoubles <= width; c += 4 * kDoubles) {
    ROMO_UNROLL for (int i = 0; i < 4; ++i) {
      const Doubles x = widen(row + c + i * kDoubles);
      totals[i] = multiply_add(x, x, totals[i]);
    }
  }
  double rest;
  const float* tail = row + c;
  measure<false, 1>(tail, &tail, width - c, &rest);
  return sum((totals[0] + totals[1]) + (totals[2] + totals[3])) + rest;
}

// 1 / length, and 0 for a zero vector, whose cosine is then 0.
inline double inverse_length(double squared) { return squared > 0 ? 1 / std::sqrt(squared) : 0; }

[[noreturn]] inline void refuse_non_finite(const char* what, int64_t row) {
  throw std::invalid_argument("row " + std::to_string(row) + " of the " + what +
                              " holds NaN or infinity (or a value too large for float32)");
}

inline double checked_squared_length(Matrix matrix, int64_t row, const char* what) {
  const double squared = squared_length(matrix.row(row), matrix.width);
  if (!std::isfinite(squared)) refuse_non_finite(what, row);
  return squared;
}

// The root mean square distance of the rows from their mean; 1 if they are all equal. The parts
// that are summed depend on the shape alone, so the result is the same on any number of threads.
inline double spread(Matrix pool) {
  const int64_t parts = std::clamp<int64_t>(pool.rows / 256, 1, 64);
  const int64_t stride = round_up(pool.width, 64);
  const Buffer<double> sums(parts * stride);
  std::vector<double> squares(parts);
  run_tasks(parts, threads_for(pool.rows * (pool.width + 4.0)), [&](int64_t part) {
    double* column_sums = sums.at(part * stride);
    std::fill_n(column_sums, stride, 0.0);
    Doubles total{};
    for (int64_t r = pool.rows * part / parts; r < pool.rows * (part + 1) / parts; ++r) {
      for_columns(
          pool.width, ROMO_COLUMNS(columns) {
            const Doubles x = columns.read(pool.row(r)) - columns.read(pool.row(0));
            *reinterpret_cast<Doubles*>(column_sums + columns.first) += x;
            total += x * x;
          });
    }
    squares[part] = sum(total);
  });
  double variance = std::accumulate(squares.begin(), squares.end(), 0.0) / pool.rows;
  if (!std::isfinite(variance)) {
    for (int64_t r = 0; r < pool.rows; ++r) checked_squared_length(pool, r, "pool");
  }
  for (int64_t c = 0; c < pool.width; ++c) {
    double mean = 0;
    for (int64_t part = 0; part < parts; ++part) mean += sums[part * stride + c] / pool.rows;
    variance -= mean * mean;
  }
  return variance > 0 ? std::sqrt(variance) : 1;
}

}  // namespace
}  // namespace romo::cpu
