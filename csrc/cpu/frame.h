// Moves rows and queries to where float32 can hold them. See common/sketch.h.
#pragma once

#include "common/sketch.h"
#include "cpu/pool.h"

namespace romo::cpu {
namespace {

// x -> (x * its scale - centre) * unit
class Frame {
 public:
  Frame(const Pool& pool, double spread)
      : width(pool.rows.width),
        stride(round_up(width, kFloats)),
        pool_(pool),
        centre_(width),
        unit_(pool.similarity == Similarity::kCosine ? 1 : 1 / spread) {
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
    centre_length_ = unit_ * std::sqrt(squared_length({centre_.data(), 1, width, true}, 0));
  }

  // These write `stride` floats.
  void place_row(int64_t r, float* out) const {
    place(pool_.rows, r, pool_.scale(r), 1, unit_, out);
  }
  void place_query(const Query& query, float* out) const {
    const bool rbf = pool_.similarity == Similarity::kRbf;
    const bool inner = pool_.similarity == Similarity::kInner;
    place(query.values, 0, rbf ? 1 : query.inverse_length, !inner, inner ? 1 : unit_, out);
  }

  Levels levels(const Query& query) const {
    const double blur = (width + 8) * 0x1p-48;
    if (pool_.similarity != Similarity::kInner) return {pool_.similarity, unit_, 0, blur};
    return {pool_.similarity, unit_ * query.inverse_length,
            measure<false>(query.values, 0, centre_.data()), blur * centre_length_};
  }

  const int64_t width, stride;

 private:
  void place(Rows rows, int64_t r, double scale, double centred, double unit, float* out) const {
    store(out + stride - kFloats, Floats{});
    const double* centre = centre_.data();
    with_row(
        rows, r, ROMO_ROW(row) {
          for_columns(
              width, ROMO_COLUMNS(c) {
                const Doubles x = (c.read(row) * scale - centred * c.read(centre)) * unit;
                store(out + c.first, __builtin_convertvector(x, NarrowedDoubles));
              });
        });
  }

  const Pool& pool_;
  std::vector<double> centre_;
  double unit_, centre_length_;
};

}  // namespace
}  // namespace romo::cpu
