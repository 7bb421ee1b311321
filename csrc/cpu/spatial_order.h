// Orders rows as a k-d tree would, so that each aligned run of 16, 256, ... rows is compact.
#pragma once

#include "cpu/rows.h"

namespace romo::cpu {
namespace {

constexpr int kFanout = 16;

template <class T>
class SpatialOrder {
 public:
  // Rows are placed as if multiplied by `scales`, unless that is null.
  SpatialOrder(Rows pool, const double* scales)
      : pool_(pool), scales_(scales), entries_(pool.rows) {
    std::iota(entries_.at(0), entries_.at(pool.rows), uint64_t{0});
    // Split level by level until every thread has several ranges, then finish each range.
    const int64_t threads = threads_for(pool.rows * 100.0);
    std::vector<int64_t> edges{0, pool.rows};
    for (int64_t ranges = 1; ranges < 4 * threads; ranges *= 2) {
      std::vector<int64_t> finer(2 * ranges + 1, pool.rows);
      run_tasks(ranges, threads, [&](int64_t i) {
        finer[2 * i] = edges[i];
        finer[2 * i + 1] = split(edges[i], edges[i + 1]);
      });
      edges = std::move(finer);
    }
    run_tasks(edges.size() - 1, threads, [&](int64_t i) { arrange(edges[i], edges[i + 1]); });
  }

  int64_t operator[](int64_t position) const { return static_cast<uint32_t>(entries_[position]); }

 private:
  void arrange(int64_t begin, int64_t end) {
    if (end - begin <= kFanout) return;
    const int64_t middle = split(begin, end);
    arrange(begin, middle);
    arrange(middle, end);
  }

  // Divides a range along its widest column, between two whole runs, and returns where.
  int64_t split(int64_t begin, int64_t end) {
    if (end - begin <= kFanout) return end;
    int64_t run = kFanout;
    while (run * kFanout < end - begin) run *= kFanout;
    const int64_t middle = begin + ceil_div(ceil_div(end - begin, run), 2) * run;
    const int64_t column = widest_column(begin, end);
    const double origin = values((*this)[begin])[column] * scale((*this)[begin]);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = (*this)[i];
      const auto bits = bit_cast<uint32_t, float>(values(row)[column] * scale(row) - origin);
      const uint32_t ordered = bits ^ (-(bits >> 31) | 0x80000000);
      entries_[i] = uint64_t{ordered} << 32 | row;
    }
    select(entries_.at(begin), entries_.at(middle), entries_.at(end));
    return middle;
  }

  // By the variance of a sample.
  int64_t widest_column(int64_t begin, int64_t end) const {
    const int64_t stride = std::max<int64_t>(2, (end - begin) / 32), anchor = (*this)[begin];
    int64_t widest = 0;
    double largest = 0;
    for_columns(
        pool_.width, ROMO_COLUMNS(columns) {
          const Doubles origin = columns.read(values(anchor)) * scale(anchor);
          Doubles total{}, squares{};
          double count = 1;
          for (int64_t i = end - 1; i > begin; i -= stride, ++count) {
            const Doubles x = columns.read(values((*this)[i])) * scale((*this)[i]) - origin;
            total += x;
            squares += x * x;
          }
          const Doubles variances = squares * count - total * total;
          for (int c = 0; c < columns.count; ++c) {
            widest = variances[c] > largest ? columns.first + c : widest;
            largest = std::max(largest, variances[c]);
          }
        });
    return widest;
  }

  const T* values(int64_t row) const {
    return static_cast<const T*>(pool_.data) + row * pool_.width;
  }
  double scale(int64_t row) const { return scales_ ? scales_[row] : 1; }

  // std::nth_element for distinct values, without its unpredictable branches.
  static void select(uint64_t* begin, uint64_t* nth, uint64_t* end) {
    for (uint64_t random = end - begin; begin < nth && nth < end;) {
      uint64_t three[3];
      for (uint64_t& sample : three) {
        random = random * 6364136223846793005 + 1442695040888963407;
        sample = begin[(random >> 32) * (end - begin) >> 32];
      }
      const auto [low, high] = std::minmax(three[0], three[1]);
      const uint64_t pivot = std::max(low, std::min(high, three[2]));
      uint64_t* boundary = begin;
      for (uint64_t* at = begin; at < end; ++at) {
        const uint64_t value = *at;
        *at = *boundary;
        *boundary = value;
        boundary += value < pivot;
      }
      (boundary <= nth ? begin : end) = boundary;
    }
  }

  const Rows pool_;
  const double* const scales_;
  const Buffer<uint64_t> entries_;  // a sortable coordinate in the high half, the row in the low
};

}  // namespace
}  // namespace romo::cpu
