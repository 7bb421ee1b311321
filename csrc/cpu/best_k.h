#pragma once

#include "common/ranking.h"
#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// The k lowest values seen, for a small k, in vector-aligned memory that the caller provides.
//
// They are kept sorted, with no branches: inserting x makes entry i
// min(entry i, max(entry i - 1, x)). Entry i lies in vector i % vectors, lane i / vectors, so each
// vector's predecessors are simply the vector before it.
template <class Vector>
ROMO_INLINE void insert_sorted(Scalar<Vector>* slots, int64_t vectors, Scalar<Vector> value) {
  Vector* vector = reinterpret_cast<Vector*>(slots);
  const Vector x = splat(value);
  Vector before = shift_up(vector[vectors - 1], value);
  for (Vector* const end = vector + vectors; vector < end; ++vector) {
    const Vector old = *vector;
    *vector = min(old, max(before, x));
    before = old;
  }
}

// Calls visit(position, value) for the first `count` entries of such a list.
template <class Vector, class Visit>
ROMO_INLINE void visit_sorted(const Scalar<Vector>* slots, int64_t vectors, int64_t count,
                              Visit visit) {
  for (int64_t i = 0, lane = 0; i < count; ++lane) {
    for (int64_t v = 0; v < vectors && i < count; ++v) visit(i++, slots[v * kLanes<Vector> + lane]);
  }
}

// The k lowest values seen, in vector-aligned memory that the caller provides. A short list is
// kept sorted. A long one piles values up, and is cut back to about k when it holds half as many
// again.
template <class Vector>
class Lowest {
  using T = Scalar<Vector>;
  static constexpr int kWidth = kLanes<Vector>, kShort = 64;

 public:
  static constexpr T kNone = sizeof(T) == 8 ? kNoRank : INFINITY;

  static int64_t size(int64_t k) { return round_up(k <= kShort ? k : k + k / 2 + 1, kWidth); }

  Lowest(T* memory, int64_t k)
      : slots_(memory),
        k_(k),
        vectors_(size(k) / kWidth),
        worst_(memory +
               (is_long() ? k + k / 2 : (k - 1) % vectors_ * kWidth + (k - 1) / vectors_)) {
    clear();
  }

  void clear() {
    std::fill_n(slots_, round_up(k_, kWidth), *worst_ = kNone);
    piled_ = 0, full_ = k_;
  }

  int64_t k() const { return k_; }

  // A value that k of those seen do not exceed, or kNone. After `trim`, nearly the k-th lowest.
  T worst() const { return *worst_; }

  ROMO_INLINE void insert(T value) {
    if (!is_long()) return insert_sorted<Vector>(slots_, vectors_, value);
    slots_[piled_] = min(value, kNone);  // which NaN becomes
    if (++piled_ == full_) trim();
  }

  __attribute__((noinline)) void trim() {
    if (piled_ < k_) return;
    T *begin = slots_, *const cut = slots_ + k_, *end = slots_ + piled_;
    while (end > cut + k_ / 16) {
      T* const middle = split(begin, end);
      if (middle == end) {
        end = cut;
      } else {
        (middle < cut ? begin : end) = middle;
      }
    }
    *worst_ = *std::max_element(begin, end);
    piled_ = end - slots_, full_ = k_ + k_ / 2;
  }

  // Calls visit(position, value), lowest first. The list must be cleared before further use.
  template <class Visit>
  void take(Visit visit) {
    if (!is_long()) return visit_sorted<Vector>(slots_, vectors_, k_, visit);
    sort(slots_, slots_ + piled_);
    for (int64_t i = 0; i < k_; ++i) visit(i, slots_[i]);
  }

 private:
  bool is_long() const { return k_ > kShort; }

  // Quicksort's partition, with no branch on the values. Returns `end` only if they are all equal.
  T* split(T* begin, T* end) {
    const auto any = [&] {
      random_ = random_ * 747796405 + 1;
      return begin[random_ * static_cast<uint64_t>(end - begin) >> 32];
    };
    const T a = any(), b = any(), c = any(), pivot = max(min(a, b), min(max(a, b), c));
    const auto to_front = [&](auto goes) {
      T* middle = begin;
      for (T* at = begin; at < end; ++at) {
        const T value = *at;
        *at = *middle, *middle = value;
        middle += goes(value);
      }
      return middle;
    };
    T* const middle = to_front([&](T value) { return value < pivot; });
    return middle > begin ? middle : to_front([&](T value) { return value <= pivot; });
  }

  // Puts those of the range's values that are among the first k in their places.
  void sort(T* begin, T* end) {
    constexpr int kVectors = 4;
    if (begin >= slots_ + k_) return;
    if (end - begin <= kVectors * kWidth) {
      alignas(64) T leaf[kVectors * kWidth];
      std::fill_n(leaf, kVectors * kWidth, kNone);
      for (T* at = begin; at < end; ++at) insert_sorted<Vector>(leaf, kVectors, *at);
      visit_sorted<Vector>(leaf, kVectors, end - begin,
                           [&](int64_t i, T value) { begin[i] = value; });
    } else if (T* const middle = split(begin, end); middle < end) {
      sort(begin, middle), sort(middle, end);
    }
  }

  T* slots_;
  int64_t k_, vectors_;
  T* worst_;
  int64_t piled_, full_;
  uint32_t random_ = 0;
};

using BestK = Lowest<Doubles>;  // of ranks

// Writes one place in one query's answer.
ROMO_INLINE void write(const SearchRequest& request, int64_t query, int64_t position,
                       const Ranking& ranking, double rank) {
  request.ids[query * request.k + position] = ranking.id(rank);
  request.scores[query * request.k + position] = ranking.score(rank);
}

inline void answer(const SearchRequest& request, int64_t query, const Ranking& ranking,
                   BestK& best) {
  best.take([&](int64_t position, double rank) { write(request, query, position, ranking, rank); });
}

}  // namespace
}  // namespace romo::cpu
