#pragma once

#include "common/ranking.h"
#include "cpu/simd.h"

namespace romo::cpu {
namespace {

// The k lowest values seen, in vector-aligned memory that the caller provides.
//
// A short list is kept sorted, with no branches: inserting x makes entry i
// min(entry i, max(entry i - 1, x)). Entry i lies in vector i % vectors, lane i / vectors, so each
// vector's predecessors are simply the vector before it. A long list is a heap.
template <class Vector>
class Lowest {
  using T = Scalar<Vector>;
  static constexpr int kWidth = kLanes<Vector>;

 public:
  static constexpr T kNone = sizeof(T) == 8 ? kNoRank : INFINITY;

  static int64_t size(int64_t k) { return round_up(k, kWidth); }

  Lowest(T* memory, int64_t k)
      : slots_(memory),
        k_(k),
        vectors_(size(k) / kWidth),
        worst_(is_heap() ? memory : memory + (k - 1) % vectors_ * kWidth + (k - 1) / vectors_) {
    clear();
  }

  void clear() { std::fill_n(slots_, vectors_ * kWidth, kNone); }

  int64_t k() const { return k_; }

  // The k-th lowest, or kNone until there are k.
  T worst() const { return *worst_; }

  ROMO_INLINE void insert(T value) {
    if (is_heap()) return insert_in_heap(value);
    Vector* vector = reinterpret_cast<Vector*>(slots_);
    const Vector x = splat(value);
    Vector before = shift_up(vector[vectors_ - 1], value);
    for (Vector* const end = vector + vectors_; vector < end; ++vector) {
      const Vector old = *vector;
      *vector = min(old, max(before, x));
      before = old;
    }
  }

  // Calls visit(position, value), lowest first. The list must be cleared before further use.
  template <class Visit>
  void take(Visit visit) {
    if (is_heap()) {
      std::sort(slots_, slots_ + k_);
      for (int64_t i = 0; i < k_; ++i) visit(i, slots_[i]);
      return;
    }
    for (int64_t i = 0, lane = 0; i < k_; ++lane) {
      for (int64_t v = 0; v < vectors_ && i < k_; ++v) visit(i++, slots_[v * kWidth + lane]);
    }
  }

 private:
  bool is_heap() const { return vectors_ > 64; }

  __attribute__((noinline)) void insert_in_heap(T value) {
    if (value >= worst()) return;
    std::pop_heap(slots_, slots_ + k_);
    slots_[k_ - 1] = value;
    std::push_heap(slots_, slots_ + k_);
  }

  T* slots_;
  int64_t k_, vectors_;
  const T* worst_;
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
