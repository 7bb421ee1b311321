// The order of search results.
//
// A row's *key* is computed in float64, and lower is better: the squared distance, or minus the
// similarity. Its *rank* is the key with the row's id in the low bits of the mantissa. Ranks are
// therefore distinct doubles, ties go to the lower row, and min and max are all that sorting needs.
// At least 23 bits of the key survive, as in a float32; up to a million rows leave 32.
#pragma once

#include "common/arithmetic.h"

namespace romo {

constexpr int64_t kMaxRows = int64_t{1} << 29;
constexpr int64_t kMaxWidth = int64_t{1} << 22;
constexpr double kNoRank = 1e300;  // worse than the rank of any row

struct Ranking {
  Similarity similarity;
  double decay;  // 1 / (2 sigma^2), or negative where a sigma of 0 asks for plain distances
  // Even in a small pool: two orders of summing a key then almost never round to different ranks.
  int64_t id_mask = (1 << 20) - 1;

  Ranking(Similarity similarity, double sigma, int64_t rows)
      : similarity(similarity), decay(sigma > 0 ? std::fmin(0.5 / sigma / sigma, 1e300) : -1) {
    while (id_mask < rows - 1) id_mask = 2 * id_mask + 1;
  }

  // Keys that differ by more than this share of their size keep their order as ranks.
  ROMO_SHARED double resolution() const { return 0x1p-51 * static_cast<double>(id_mask + 1); }

  // No row with a lower rank has a key above this.
  ROMO_SHARED double key_above(double rank) const {
    return rank + 2 * resolution() * absolute(rank);
  }

  // These take a double and an int64_t, or vectors of them.
  template <bool kMayBeNegative = true, class Real, class Integer>
  ROMO_SHARED Real rank(Real key, Integer id) const {
    key += kZero;
    const Integer rounded = (bit_cast<Integer>(key) + (id_mask + 1) / 2) & ~id_mask;
    if (!kMayBeNegative) return bit_cast<Real>(rounded | id);
    return bit_cast<Real>(rounded | (key < 0 ? id ^ id_mask : id));
  }

  template <class Integer = int64_t, class Real>
  ROMO_SHARED Integer id(Real rank) const {
    const Integer low = bit_cast<Integer>(rank) & id_mask;
    return rank < 0 ? low ^ id_mask : low;
  }

  template <class Integer = int64_t, class Real>
  ROMO_SHARED Real key(Real rank) const {
    return bit_cast<Real>(bit_cast<Integer>(rank) & ~id_mask) - kZero;
  }

  template <class Integer = int64_t, class Real>
  ROMO_SHARED Real score(Real rank) const {
    if (similarity != Similarity::kRbf) return 0.0 - key<Integer>(rank);
    if (decay < 0) return square_root(key<Integer>(rank));
    return exp_of_negative<Integer>(-decay * key<Integer>(rank));
  }

 private:
  // Stands for a key of 0, whose ranks would be subnormal. Any other key absorbs it.
  static constexpr double kZero = 0x1p-900;

  // 2^n e^r, with e^r by its series. The library's exp would take one lane at a time.
  template <class Integer, class Real>
  static ROMO_SHARED Real exp_of_negative(Real x) {
    constexpr double kLn2 = 0.6931471805599453, kRounder = 0x1.8p52;
    x = larger(x, Real{} - 200.0);  // far below any float32
    const Real shifted = x * (1 / kLn2) + kRounder, r = x - (shifted - kRounder) * kLn2;
    Real series = Real{} + 1.0;
    for (int term = 11; term > 0; --term) series = 1.0 + series * (r * (1.0 / term));
    const Integer n = bit_cast<Integer>(shifted) - bit_cast<int64_t>(kRounder);
    return series * bit_cast<Real>((n + 1023) << 52);
  }
};

}  // namespace romo
