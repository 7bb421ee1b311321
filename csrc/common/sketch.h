// Rows as short integers, and what the integers' exact products prove about the true keys.
//
// A row is moved into a *frame* where the pool is centred and of about unit size (under cosine,
// rows are normalised first), and stored as step * code. A query is coded likewise, except that
// under the inner product it is only normalised. The bounds are on a row's *level*, which is in the
// order of its key: the distance in the frame, or minus the framed row's component along the query.
#pragma once

#include "common/ranking.h"

namespace romo {

constexpr double kCodeLength = 46340;  // the square root of 2^31: no product overflows an int32
constexpr float kRounding = 0x1p-20f;  // covers, with room, the float32 steps of a bound
constexpr float kUnderflow = 1e-30f;   // covers their underflow
constexpr float kFarOut = 1e24f;       // a squared length beyond which those steps could overflow

// Covers the rounding of a float32 sum of squares.
ROMO_SHARED double summing_factor(int64_t columns) { return 1.001 + columns * 0x1p-24; }

// The finest step, not below `least`, that keeps a code within `limit` and kCodeLength. The row's
// `largest` magnitude is a whole number of steps, so that rows of zeros and ones are coded exactly.
ROMO_SHARED float code_step(float largest, float squared_length, int64_t columns, int limit,
                            float least) {
  const float room = kCodeLength - sqrtf(columns);
  const float for_length = sqrtf(squared_length * summing_factor(columns)) / room;
  least = larger(larger(least, for_length), 1e-16f);  // whose square is still a normal float32
  if (largest < least) return least;
  return largest / static_cast<int>(largest < least * limit ? largest / least : limit);
}

struct Code {
  float step;
  float squared_length;  // of step * code
  float error;           // in steps: at least the distance from step * code to the row

  // From the sums, over the columns, of the code's squares and of what rounding took off, squared.
  static ROMO_SHARED Code of(float step, int32_t squares, float missed, int64_t columns) {
    // A column went through three float32 roundings: at most 0.01 of a step over the whole row.
    return {step, static_cast<float>(double{step} * step * squares),
            sqrtf(missed * summing_factor(columns)) + 0.02f};
  }

  // For the zero code that stands in for a query beyond kFarOut.
  static ROMO_SHARED Code unknown() { return {1, 0, INFINITY}; }
};

// What a screen needs of a row besides its step, given the largest Code::error of any row.
ROMO_SHARED float row_base(Similarity similarity, float step, float squared_length, float error) {
  if (similarity == Similarity::kInner) return -(1 + kRounding) * sqrtf(squared_length);
  return (squared_length - (error * step) * (error * step)) - kRounding * squared_length;
}

// From one query's keys to its levels.
struct Levels {
  Similarity similarity;
  double scale;   // the frame's unit; under the inner product, divided by the query's length
  double offset;  // under the inner product, the query's with the frame's centre
  double blur;    // covers the float64 rounding of keys and of the frame

  // A level that no row exceeds whose key is at most this.
  ROMO_SHARED float ceiling(double key) const {
    const double level = similarity == Similarity::kInner    ? (key + offset) * scale + blur
                         : similarity == Similarity::kCosine ? sqrt(larger(2 + 2 * key + blur, 0.0))
                         : key < 0                           ? -INFINITY
                                                             : sqrt(key) * scale;
    return static_cast<float>(level * (level > 0 ? 1 + kRounding : 1 - kRounding)) + kUnderflow;
  }
};

// Moves one row or query into the frame. `Real` is a double or a vector of them.
struct Placement {
  double scale, centred, unit;

  template <class Real>
  ROMO_SHARED Real operator()(Real x, Real centre) const {
    return (x * scale - centred * centre) * unit;
  }
};

// A frame, but for its centre's coordinates. Inverse lengths are of the row or query as given.
struct Framing {
  Similarity similarity;
  double unit, centre_length;  // the latter in the frame's units

  ROMO_SHARED Placement of_row(double inverse_length) const {
    return {similarity == Similarity::kCosine ? inverse_length : 1, 1, unit};
  }
  ROMO_SHARED Placement of_query(double inverse_length) const {
    if (similarity == Similarity::kInner) return {inverse_length, 0, 1};
    return of_row(inverse_length);
  }

  // Only the inner product needs the query's product with the centre.
  ROMO_SHARED Levels levels(int64_t width, double inverse_length, double with_centre) const {
    const double blur = (width + 8) * 0x1p-48;
    if (similarity != Similarity::kInner) return {similarity, unit, 0, blur};
    return {similarity, unit * inverse_length, with_centre, blur * centre_length};
  }
};

// One query's bounds. `Real` is a float or a vector of them, and `dot` the product of two codes.
class Screen {
 public:
  Screen() = default;  // which rules out every row
  ROMO_SHARED Screen(Similarity similarity, Code query, float row_error)
      : limit_(INFINITY),
        slope_(2 * query.step),
        inner_(similarity == Similarity::kInner),
        row_error_(row_error),
        error_(query.error * query.step),
        squared_length_(query.squared_length) {
    if (!inner_) return;
    // The codes' product is within |query| * row's error + query's error * |row| of the true one.
    // Dividing that by the query's error leaves the row's length alone, as its base.
    error_ += 4 * kRounding;
    slope_ = query.step / error_;
    margin_ = (1 + kRounding) * (sqrtf(squared_length_) / error_ + 1) * row_error;
  }

  // A row whose excess is above limit() lies beyond the level last given to narrow_to().
  template <class Real>
  ROMO_SHARED Real excess(Real dot, Real step, Real base) const {
    return base - step * (slope_ * dot + margin_);
  }
  ROMO_SHARED float limit() const { return limit_; }

  // A finite level that the row certainly reaches.
  template <class Real>
  ROMO_SHARED Real floor(Real dot, Real step, Real base) const {
    if (inner_) return error_ * excess(dot, step, base);
    const Real row_error = step * row_error_;
    const Real squared =
        base + row_error * row_error + (1 - kRounding) * squared_length_ - step * (slope_ * dot);
    const Real between_codes = (1 - kRounding) * square_root(larger(squared, Real{}));
    return larger(between_codes - (1 + kRounding) * (row_error + error_), Real{});
  }

  ROMO_SHARED void narrow_to(float level) {
    if (level == -INFINITY) {
      *this = {};
    } else if (inner_) {
      limit_ = level / error_;
    } else {
      // By the triangle inequality, a row can matter only if its code is within
      // reach + step * row_error of the query's. Squaring that gives the test on excess().
      const float reach = (1 + kRounding) * (level + error_);
      margin_ = 2 * reach * row_error_;
      limit_ = (1 + kRounding) * reach * reach - (1 - kRounding) * squared_length_ + kUnderflow;
    }
  }

 private:
  float limit_ = -INFINITY, slope_ = 0, margin_ = 0;
  bool inner_ = false;
  float row_error_ = 0, error_ = 0, squared_length_ = 0;
};

}  // namespace romo
