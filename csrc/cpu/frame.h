// Moves rows and queries to where float32 can hold them. See common/sketch.h.
#pragma once

#include "common/sketch.h"
#include "cpu/pool.h"

namespace romo::cpu {
namespace {

class Frame {
 public:
  Frame(const Pool& pool, double spread)
      : width(pool.rows.width),
        stride(round_up(width, kFloats)),
        pool_(pool),
        centre_(width),
        framing_{pool.similarity, pool.similarity == Similarity::kCosine ? 1 : 1 / spread, 0} {
    // Column medians of a few rows. Any centre is correct; this one is not dragged by outliers.
    constexpr int kSample = 15;
    for (int64_t c = 0; c < width; c += kDoubles) {
      const Columns<Doubles, false> columns{c, static_cast<int>(min<int64_t>(kDoubles, width - c))};
      Doubles sorted[kSample];
      for (int i = 0; i < kSample; ++i) {
        const int64_t r = sampled_row(i, kSample, pool.rows.rows);
        Doubles x = pool.scale(r) * with_row(pool.rows, r, ROMO_ROW(v) { return columns.read(v); });
        for (int j = 0; j < i; ++j) x = max(x, std::exchange(sorted[j], min(x, sorted[j])));
        sorted[i] = x;
      }
      for (int i = 0; i < columns.count; ++i) centre_[c + i] = sorted[kSample / 2][i];
    }
    const double squared = squared_length({centre_.data(), 1, width, true}, 0);
    framing_.centre_length = framing_.unit * std::sqrt(squared);
  }

  // These write `stride` floats.
  void place_row(int64_t r, float* out) const {
    place(pool_.rows, r, framing_.of_row(pool_.scale(r)), out);
  }
  void place_query(const Query& query, float* out) const {
    place(query.values, 0, framing_.of_query(query.inverse_length), out);
  }

  Levels levels(const Query& query) const {
    const bool inner = pool_.similarity == Similarity::kInner;
    return framing_.levels(width, query.inverse_length,
                           inner ? measure<false>(query.values, 0, centre_.data()) : 0);
  }

  const int64_t width, stride;

 private:
  void place(Rows rows, int64_t r, Placement placement, float* out) const {
    store(out + stride - kFloats, Floats{});
    const double* centre = centre_.data();
    with_row(
        rows, r, ROMO_ROW(row) {
          for_columns(
              width, ROMO_COLUMNS(c) {
                const Doubles x = placement(c.read(row), c.read(centre));
                store(out + c.first, __builtin_convertvector(x, NarrowedDoubles));
              });
        });
  }

  const Pool& pool_;
  std::vector<double> centre_;
  Framing framing_;
};

}  // namespace
}  // namespace romo::cpu
