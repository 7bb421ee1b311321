// An int16 copy of the pool, and proven bounds on what it says about the true keys.
//
// A row is moved into a frame where the pool is centred and of about unit size (under cosine, rows
// are normalised first), and stored as step * code. Codes are at most kCodeLength long, so by
// Cauchy-Schwarz no dot product of two codes overflows an int32.
#pragma once

#include "common/ranking.h"
#include "cpu/rows.h"
#include "cpu/tile.h"

namespace romo::cpu {
namespace {

constexpr double kCodeLength = 46340;  // the square root of 2^31
constexpr float kRounding = 0x1p-20f;  // covers, with room, the float32 steps of a bound
constexpr float kUnderflow = 1e-30f;   // covers their underflow

// x -> (x * scale - centre) * unit, with a scale for each row.
struct Frame {
  std::vector<double> centre;
  double unit;
};

struct Code {
  float step;
  double squared_length;  // of step * code
  double error;           // in steps: at least the distance from step * code to the row
};

// `scratch` holds a row. A row too far out for float32 bounds gets a zero code of infinite error.
inline Code encode(const float* row, double scale, const Frame& frame, float* scratch,
                   int16_t* code) {
  const int64_t width = frame.centre.size();
  const double *centre = frame.centre.data(), unit = frame.unit;
  float squared = 0, largest = 0;
#pragma omp simd reduction(+ : squared) reduction(max : largest)
  for (int64_t c = 0; c < width; ++c) {
    const float x = scratch[c] = static_cast<float>((row[c] * scale - centre[c]) * unit);
    squared += x * x;
    largest = largest > __builtin_fabsf(x) ? largest : __builtin_fabsf(x);
  }
  std::fill(code + width, code + round_up(width, 2), 0);
  if (!(squared < 1e24f)) {
    std::fill_n(code, width, 0);
    return {1, 0, INFINITY};
  }
  const double summing = 1.001 + width * 0x1p-24;  // covers the rounding of a float32 sum
  const double room = kCodeLength - std::sqrt(width);
  const float step =
      std::max({std::sqrt(squared * summing) / room, largest / (kLargestCode - 1.0), 1e-16});
  const float per_step = 1 / step;
  float missed = 0;
  int32_t length = 0;
#pragma omp simd reduction(+ : missed, length)
  for (int64_t c = 0; c < width; ++c) {
    const float steps = scratch[c] * per_step;
    const int32_t whole = static_cast<int32_t>(steps + __builtin_copysignf(0.5f, steps));
    code[c] = static_cast<int16_t>(whole);
    missed += (steps - whole) * (steps - whole);
    length += whole * whole;
  }
  // `steps` went through three float32 roundings: at most 0.01 of a step over the whole row.
  return {step, double{step} * step * length, std::sqrt(missed * summing) + 0.02};
}

struct Sketch {
  Similarity similarity;
  int64_t pairs, blocks;
  Frame frame;
  double centre_length;            // in the frame's units
  double error = 0;                // the largest Code::error of any row
  Buffer<int32_t> codes;           // pairs of int16, in blocks
  Buffer<uint32_t> terms;          // per row: its own_terms()
  Buffer<float> steps, floors;     // per row; a floor is just under |step * code|^2 - error^2
  Buffer<double> inverse_lengths;  // per row, under cosine

  Sketch(Matrix pool, Similarity similarity, double spread)
      : similarity(similarity),
        pairs(ceil_div(pool.width, 2)),
        blocks(ceil_div(pool.rows, kBlockRows)),
        frame{median_row(pool), similarity == Similarity::kCosine ? 1 : 1 / spread},
        centre_length(frame.unit *
                      std::sqrt(std::inner_product(frame.centre.begin(), frame.centre.end(),
                                                   frame.centre.begin(), 0.0))),
        codes(blocks * pairs * kBlockRows),
        terms(blocks * kBlockRows),
        steps(blocks * kBlockRows),
        floors(blocks * kBlockRows),
        inverse_lengths(similarity == Similarity::kCosine ? pool.rows : 0) {
    std::mutex mutex;
    run_ranges(blocks, kBlockRows * (2.0 * pool.width + 100), [&](int64_t begin, int64_t end) {
      const double worst = encode_blocks(pool, begin, end);
      const std::lock_guard<std::mutex> lock(mutex);
      error = std::max(error, worst);
    });
    for (int64_t r = 0; r < pool.rows; ++r) {
      const double row_error = error * steps[r];
      floors[r] = (floors[r] - row_error * row_error) - kRounding * floors[r];
    }
    if (similarity == Similarity::kInner) std::fill_n(floors.at(0), pool.rows, 0);
  }

  const int32_t* block(int64_t b) const { return codes.at(b * pairs * kBlockRows); }
  int64_t bytes() const {
    return codes.bytes() + terms.bytes() + steps.bytes() + floors.bytes() + inverse_lengths.bytes();
  }

 private:
  double scale(Matrix pool, int64_t r) const {
    if (similarity != Similarity::kCosine) return 1;
    return inverse_length(squared_length(pool.row(r), pool.width));
  }

  // Column medians of a few rows. Any centre is correct; this one is not dragged by outliers.
  std::vector<double> median_row(Matrix pool) const {
    constexpr int kSample = 15;
    double scales[kSample], values[kSample];
    const auto sampled = [&](int i) { return pool.rows * (2 * i + 1) / (2 * kSample); };
    for (int i = 0; i < kSample; ++i) scales[i] = scale(pool, sampled(i));
    std::vector<double> centre(pool.width);
    for (int64_t c = 0; c < pool.width; ++c) {
      for (int i = 0; i < kSample; ++i) values[i] = pool.row(sampled(i))[c] * scales[i];
      std::nth_element(values, values + kSample / 2, values + kSample);
      centre[c] = values[kSample / 2];
    }
    return centre;
  }

  // Returns the largest error.
  double encode_blocks(Matrix pool, int64_t begin, int64_t end) {
    const Buffer<float> scratch(pool.width);
    const Buffer<int16_t> code(2 * pairs);
    double worst = 0;
    for (int64_t r = begin * kBlockRows; r < end * kBlockRows; ++r) {
      const int64_t source = std::min(r, pool.rows - 1);  // the last block repeats the last row
      const double row_scale = scale(pool, source);
      if (similarity == Similarity::kCosine) inverse_lengths[source] = row_scale;
      const Code coded = encode(pool.row(source), row_scale, frame, scratch.at(0), code.at(0));
      terms[r] = own_terms(code.at(0), pairs);
      steps[r] = coded.step;
      floors[r] = coded.squared_length;
      worst = std::max(worst, coded.error);
      int32_t* out = codes.at(r / kBlockRows * pairs * kBlockRows + r % kBlockRows);
      for (int64_t p = 0; p < pairs; ++p) out[p * kBlockRows] = load<int32_t>(code.at(2 * p));
    }
    return worst;
  }
};

// One query's bounds. They are on a row's *level*, which is in the order of its key: the distance
// in the frame, or under the inner product, minus the framed row's component along the query.
class Screen {
 public:
  // `origin` is the frame that changes nothing. Fills `code` with the query's.
  Screen(const Sketch& sketch, const Ranking& ranking, const Frame& origin, const float* query,
         double inverse_length, float* scratch, int16_t* code)
      : similarity_(sketch.similarity), row_error_(sketch.error) {
    const bool rbf = similarity_ == Similarity::kRbf, inner = similarity_ == Similarity::kInner;
    const Code coded =
        encode(query, rbf ? 1 : inverse_length, inner ? origin : sketch.frame, scratch, code);
    squared_length_ = coded.squared_length;
    error_ = !rbf && inverse_length == 0 ? INFINITY : coded.error * coded.step;
    slope_ = inner ? coded.step : 2 * coded.step;
    // Rows whose levels are this close can tie or swap once their keys are rounded to ranks.
    const double blur = 2 * ranking.resolution() + sketch.pairs * 0x1p-48;
    blur_ = rbf ? 0 : inner ? blur * sketch.centre_length : 2 * blur;
    if (inner) margin_ = (1 + kRounding) * (row_error_ + (error_ + 4 * kRounding) * kCodeLength);
  }

  // Whether rows are certainly worse than k others. `Real` is a float or a vector of them.
  template <class Real>
  ROMO_INLINE auto rejects(Real dot, Real step, Real floor) const {
    return floor - step * (slope_ * dot + margin_) > limit_;
  }

  // Levels that the rows certainly do not exceed; under cosine, unless they are zero vectors.
  ROMO_INLINE Floats ceilings(Floats dot, Floats step, Floats floor) const {
    const Floats product = step * (slope_ * dot);
    if (similarity_ == Similarity::kInner) return step * margin_ - product;
    const Floats row_error = step * row_error_;
    const Floats lengths = floor + 2 * row_error * row_error + squared_length_;
    Floats distance = lengths - product + 4 * kRounding * lengths + kUnderflow;
    for (int i = 0; i < kFloats; ++i) distance[i] = __builtin_sqrtf(distance[i]);
    return distance + row_error + error_;
  }

  float ceiling_of_zero_vector() const { return 1.5f + error_; }  // its cosine is that at sqrt(2)

  // Takes note that k rows are at or below this level.
  ROMO_INLINE void narrow_to(float level) {
    if (level == INFINITY) {
      limit_ = INFINITY;
    } else if (similarity_ == Similarity::kInner) {
      limit_ = level + kRounding * __builtin_fabsf(level) + blur_ + kUnderflow;
    } else {
      // By the triangle inequality, a row can matter only if its code is within
      // reach + step * row_error of the query's. Squaring that gives the test in rejects().
      if (blur_ > 0) level = __builtin_sqrtf(level * level + blur_);
      const float reach = (1 + kRounding) * (level + error_);
      margin_ = 2 * reach * row_error_;
      limit_ = (1 + kRounding) * reach * reach - (1 - kRounding) * squared_length_ + kUnderflow;
    }
  }

 private:
  Similarity similarity_;
  float row_error_, slope_, margin_ = 0, limit_ = INFINITY, squared_length_, error_, blur_;
};

}  // namespace
}  // namespace romo::cpu
