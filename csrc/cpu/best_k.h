#pragma once

#include "common/ranking.h"
#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// The k lowest ranks seen, in vector-aligned memory that the caller provides.
//
// A short list is kept sorted, with no branches: inserting x makes entry i
// min(entry i, max(entry i - 1, x)). Entry i lies in vector i % vectors, lane i / vectors, so each
// vector's predecessors are simply the vector before it. A long list piles ranks up, and is cut
// back to about k when it holds half as many again.
class BestK {
 public:
  static int64_t size(int64_t k) {
    return round_up(k <= kShort ? k : k + k / 2 + 2 * kDoubles, kDoubles);
  }

  BestK(double* memory, int64_t k)
      : slots_(memory),
        k_(k),
        vectors_(size(k) / kDoubles),
        worst_(memory +
               (is_long() ? size(k) - 1 : (k - 1) % vectors_ * kDoubles + (k - 1) / vectors_)) {
    clear();
  }

  void clear() {
    for (int64_t i = 0; i < k_; i += kDoubles) store(slots_ + i, splat(kNoRank));
    *worst_ = kNoRank, piled_ = 0;
  }

  int64_t k() const { return k_; }

  // A rank that k of those seen do not exceed, or kNoRank. After `trim`, nearly the k-th lowest.
  double worst() const { return *worst_; }

  // Inserts ranks[i] for each bit i of `chosen`. None is NaN.
  ROMO_INLINE void insert(const double* ranks, uint32_t chosen) {
    if (!chosen) return;
    if (vectors_ == 1) return insert_in_registers<1>(ranks, chosen);
    if (vectors_ == 2) return insert_in_registers<2>(ranks, chosen);
    if (vectors_ == 3) return insert_in_registers<3>(ranks, chosen);
    for (; chosen; chosen &= chosen - 1) {
      const double rank = ranks[__builtin_ctz(chosen)];
      if (!is_long()) {
        insert_sorted(reinterpret_cast<Doubles*>(slots_), vectors_, rank);
      } else if (slots_[piled_++] = rank; is_full()) {
        cut_back();
      }
    }
  }

  // Inserts those of the first `count` lanes that can matter.
  ROMO_INLINE void offer(Doubles ranks, int64_t count) {
    const uint32_t lanes = lanes_at_most(ranks, worst()) & first_lanes<Doubles>(count);
    if (!is_long()) return insert(reinterpret_cast<const double*>(&ranks), lanes);
    store(slots_ + piled_, packed(ranks, lanes));
    piled_ += __builtin_popcount(lanes);
    if (is_full()) cut_back();
  }

  // Where k is 1: inserts the rank that is in every lane.
  ROMO_INLINE void offer_one(Doubles rank) { store(slots_, min(rank, load<Doubles>(slots_))); }

  ROMO_INLINE void trim() {
    if (piled_ >= k_) cut_back();
  }

  // Writes the k ranks, lowest first, with kNoRank for any that are missing. The list must be
  // cleared before further use.
  void take(double* out) {
    if (is_long()) {
      sort(slots_, slots_ + piled_);
      std::fill(std::copy_n(slots_, std::min(k_, piled_), out), out + k_, kNoRank);
      return;
    }
    for (int64_t i = 0, lane = 0; i < k_; ++lane) {
      for (int64_t v = 0; v < vectors_ && i < k_; ++v) out[i++] = slots_[v * kDoubles + lane];
    }
  }

 private:
  static constexpr int kShort = 64;  // beyond it, an insertion costs more than its share of a sort

  bool is_long() const { return k_ > kShort; }
  bool is_full() const { return piled_ >= (*worst_ == kNoRank ? k_ + k_ / 4 : k_ + k_ / 2); }

  static ROMO_INLINE void insert_sorted(Doubles* list, int64_t vectors, double rank) {
    Doubles before = shift_up(list[vectors - 1], rank);
    for (int64_t v = 0; v < vectors; ++v) {
      before = std::exchange(list[v], min(list[v], max(before, splat(rank))));
    }
  }

  template <int kVectors>
  ROMO_INLINE void insert_in_registers(const double* ranks, uint32_t chosen) {
    Doubles list[kVectors], *const kept = reinterpret_cast<Doubles*>(slots_);
    ROMO_UNROLL for (int v = 0; v < kVectors; ++v) list[v] = kept[v];
    do insert_sorted(list, kVectors, ranks[__builtin_ctz(chosen)]);
    while (chosen &= chosen - 1);
    ROMO_UNROLL for (int v = 0; v < kVectors; ++v) kept[v] = list[v];
  }

  __attribute__((noinline)) void cut_back() {
    double *begin = slots_, *const cut = slots_ + k_, *end = slots_ + piled_;
    while (end > cut + k_ / 8) {
      double* const middle = split(begin, end);
      if (middle == end) {
        end = cut;
      } else {
        (middle < cut ? begin : end) = middle;
      }
    }
    double worst = *begin;
#pragma omp simd reduction(max : worst)
    for (double* at = begin; at < end; ++at) worst = worst > *at ? worst : *at;
    *worst_ = worst, piled_ = end - slots_;
  }

  // Quicksort's partition, with no branch on the values. Returns `end` only if they are all equal.
  double* split(double* begin, double* end) {
    const auto any = [&] {
      random_ = random_ * 747796405 + 1;
      return begin[random_ * static_cast<uint64_t>(end - begin) >> 32];
    };
    const double a = any(), b = any(), c = any(), pivot = max(min(a, b), min(max(a, b), c));
    const auto to_front = [&](auto goes) {
      double* middle = begin;
      for (double* at = begin; at < end; ++at) {
        const double value = *at;
        *at = *middle, *middle = value;
        middle += goes(value);
      }
      return middle;
    };
    double* const middle = to_front([&](double value) { return value < pivot; });
    return middle > begin ? middle : to_front([&](double value) { return value <= pivot; });
  }

  // Puts those of the range's ranks that are among the first k in their places.
  void sort(double* begin, double* end) {
    constexpr int kAtOnce = 4, kLeaf = 4 * kAtOnce * kDoubles;
    const int64_t count = end - begin;
    if (begin >= slots_ + k_) return;
    if (count > kLeaf) {
      if (double* const middle = split(begin, end); middle < end) {
        sort(begin, middle), sort(middle, end);
      }
      return;
    }
    // Ranks are distinct, so each one's place is the number that are lower.
    alignas(64) double leaf[kLeaf] = {};
    alignas(64) long long places[kLeaf];
    std::copy(begin, end, leaf);
    for (int64_t first = 0; first < count; first += kAtOnce * kDoubles) {
      Longs lower[kAtOnce] = {};
      for (int64_t i = 0; i < count; ++i) {
        ROMO_UNROLL for (int v = 0; v < kAtOnce; ++v) {
          lower[v] = leaf[i] < load<Doubles>(leaf + first + v * kDoubles) ? lower[v] + 1 : lower[v];
        }
      }
      memcpy(places + first, lower, sizeof lower);
    }
    std::fill(begin, end, kNoRank);  // the one rank that can repeat
    for (int64_t i = 0; i < count; ++i) begin[places[i]] = leaf[i];
  }

  double* slots_;
  int64_t k_, vectors_;
  double* worst_;
  int64_t piled_;
  uint32_t random_ = 0;
};

}  // namespace
}  // namespace romo::cpu
