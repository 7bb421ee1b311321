// The order of search results.
//
// A row's *key* is computed in float64, and lower is better: the squared distance (RBF), or minus
// the similarity. Its *rank* is the key with the row's id in the low bits of the mantissa. Ranks
// are therefore distinct doubles, ties go to the lower row, and min and max are all that sorting
// needs. At least 23 bits of the key survive, as in a float32; a million rows leave 32.
#pragma once

#include <cmath>
#include <cstring>

#include "common/views.h"

namespace romo {

constexpr int64_t kMaxRows = int64_t{1} << 29;
constexpr int64_t kMaxWidth = int64_t{1} << 22;
constexpr double kNoRank = 1e300;  // worse than the rank of any row

template <class To, class From>
ROMO_SHARED To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Ranking {
  Similarity similarity;
  double decay;  // 1 / (2 sigma^2)
  int64_t id_mask = 1;

  Ranking(Similarity similarity, double sigma, int64_t rows)
      : similarity(similarity), decay(std::fmin(0.5 / sigma / sigma, 1e300)) {
    while (id_mask < rows - 1) id_mask = 2 * id_mask + 1;
  }

  // Keys that differ by more than this share of their size keep their order as ranks.
  ROMO_SHARED double resolution() const { return 0x1p-51 * static_cast<double>(id_mask + 1); }

  // For a double and an int64_t, or for vectors of them.
  template <class Real, class Integer>
  ROMO_SHARED Real rank(Real key, Integer id) const {
    key += kZero;
    const Integer rounded = (bit_cast<Integer>(key) + (id_mask + 1) / 2) & ~id_mask;
    return bit_cast<Real>(rounded | (key < 0 ? id ^ id_mask : id));
  }

  ROMO_SHARED int64_t id(double rank) const {
    const int64_t low = bit_cast<int64_t>(rank) & id_mask;
    return rank < 0 ? low ^ id_mask : low;
  }

  ROMO_SHARED float score(double rank) const {
    const double key = bit_cast<double>(bit_cast<int64_t>(rank) & ~id_mask) - kZero;
    if (similarity != Similarity::kRbf) return static_cast<float>(0.0 - key);
    return expf(static_cast<float>(-key * decay));
  }

 private:
  // Stands for a key of 0, whose ranks would be subnormal. Any other key absorbs it.
  static constexpr double kZero = 0x1p-900;
};

}  // namespace romo
