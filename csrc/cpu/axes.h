// The leading principal axes of a pool, estimated from a sample.
//
// Projecting onto them can only shorten a distance, so a scan of a few projected columns bounds the
// whole. For the inner product, one more column holds the length of what the axes miss. The bounds
// need only that the projection stretches nothing: poor axes cost time, and never correctness.
#pragma once

#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// Rows of floats, padded with zeros to whole vectors.
class Padded {
 public:
  Padded() = default;
  Padded(int64_t rows, int64_t width)
      : rows(rows), width(width), stride(round_up(width, kFloats)), values_(rows * stride) {
    std::fill_n(values_.at(0), rows * stride, 0);
  }
  float* operator[](int64_t row) const { return values_.at(row * stride); }
  int64_t bytes() const { return values_.bytes(); }

  int64_t rows = 0, width = 0, stride = 0;

 private:
  Buffer<float> values_;
};

constexpr int kTileRows = kFloats / 4;  // times 4 others, their products fill one vector

// out[i][j] = a[i] . b[j], for kTileRows of a's rows and all of b's, which come in fours.
inline void multiply_rows(const Padded& a, int64_t first, const Padded& b, const Padded& out) {
  for (int64_t j = 0; j < b.rows; j += 4) {
    Floats totals[kFloats] = {};
    for (int64_t c = 0; c < a.stride; c += kFloats) {
      ROMO_UNROLL for (int i = 0; i < kFloats; ++i) {
        totals[i] += load<Floats>(a[first + i / 4] + c) * load<Floats>(b[j + i % 4] + c);
      }
    }
    alignas(64) float products[kFloats];
    store(products, sums(totals));
    for (int i = 0; i < kTileRows; ++i) std::copy_n(products + 4 * i, 4, out[first + i] + j);
  }
}

// a b', where both have rows in fours.
inline Padded multiply(const Padded& a, const Padded& b) {
  Padded out(a.rows, b.rows);
  run_ranges(a.rows / kTileRows, b.rows * a.stride / 4.0, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) multiply_rows(a, i * kTileRows, b, out);
  });
  return out;
}

// The most that such a product is off by, as a share of its two rows' lengths.
inline double product_rounding(int64_t width) { return (width / kFloats + 8) * 0x1p-23; }

inline float dot(const float* a, const float* b, int64_t stride) {
  Floats total{};
  for (int64_t c = 0; c < stride; c += kFloats) total += load<Floats>(a + c) * load<Floats>(b + c);
  return sum(total);
}

// Gram-Schmidt. Rows that the earlier ones already span become zero.
inline void orthonormalize(const Padded& axes) {
  for (int64_t i = 0; i < axes.rows; ++i) {
    float* const axis = axes[i];
    for (int round = 0; round < 2; ++round) {  // the second mends the first's rounding
      for (int64_t j = 0; j < i; ++j) {
        const float along = dot(axis, axes[j], axes.stride), *other = axes[j];
        for (int64_t c = 0; c < axes.stride; ++c) axis[c] -= along * other[c];
      }
      const float squared = dot(axis, axis, axes.stride), least = round ? 0.25f : 1e-30f;
      const float scale = squared > least ? 1 / std::sqrt(squared) : 0;
      for (int64_t c = 0; c < axes.stride; ++c) axis[c] *= scale;
      if (dot(axis, axis, axes.stride) == 0) break;
    }
  }
}

// By subspace iteration, so that any first few of them are nearly the best few.
inline Padded principal_axes(const Padded& sample, int64_t count) {
  constexpr int kRounds = 2;  // each costs as much as projecting the sample twice
  Padded columns(round_up(sample.width, 4), sample.rows), axes(count, sample.width);
  for (int64_t first = 0; first < sample.rows; first += kFloats) {
    for (int64_t c = 0; c < sample.width; ++c) {
      for (int64_t r = first; r < first + kFloats; ++r) columns[c][r] = sample[r][c];
    }
  }
  for (int64_t r = 0; r < sample.rows; ++r) {  // start from sums of rows
    float *axis = axes[r % count], *row = sample[r];
    for (int64_t c = 0; c < sample.stride; ++c) axis[c] += row[c];
  }
  for (int round = 0; round < kRounds; ++round) {
    axes = multiply(multiply(axes, sample), columns);
    orthonormalize(axes);
  }
  return axes;
}

// A copy of the first few axes, shrunk just enough that they certainly stretch nothing.
inline Padded leading_axes(const Padded& axes, int64_t count) {
  Padded first(count, axes.width);
  std::copy_n(axes[0], count * axes.stride, first[0]);
  const Padded gram = multiply(first, first);
  double stretch = 1;  // squared, by Gershgorin's theorem
  for (int64_t i = 0; i < count; ++i) {
    double total = 0;
    for (int64_t j = 0; j < count; ++j) total += std::fabs(gram[i][j]);
    stretch = std::max(stretch, total);
  }
  const float scale = 1 / std::sqrt(stretch * (1 + count * product_rounding(axes.width)));
  for (int64_t i = 0; i < count * axes.stride; ++i) first[0][i] *= scale;
  return first;
}

}  // namespace
}  // namespace romo::cpu
