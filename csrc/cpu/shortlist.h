// One query's progress through a scan: its best exact ranks so far, and the *candidates*, which are
// rows that those do not yet rule out. Candidates wait, with their floors, for as long as possible:
// the most promising few are ranked first, and that rules out most of the rest.
#pragma once

#include "cpu/frame.h"

namespace romo::cpu {
namespace {

class Shortlist {
 public:
  // `floors` and `rows` are its own, and `chosen` is scratch. Each has two vectors to spare.
  struct Memory {
    double* ranks;
    float* floors;
    int32_t *rows, *chosen;
    int64_t capacity;
  };

  // It is abandoned if it would have to rank more than `budget` rows.
  Shortlist(const Pool& pool, const Frame& frame, const Search& search, const Ranking& ranking,
            int64_t number, Memory memory, int64_t budget)
      : query(search.queries, number),
        best(memory.ranks, search.k),
        pool_(pool),
        ranking_(ranking),
        levels_(frame.levels(query)),
        grain_(pool.grain(query)),
        memory_(memory),
        budget_(budget) {}

  ROMO_INLINE uint32_t entering(Floats floors) const { return lanes_at_most(floors, entry_); }

  // Rows must come in ascending order, and at most two vectors between calls to `make_room`.
  ROMO_INLINE void add(Floats floors, Ints rows, uint32_t lanes) {
    store(memory_.floors + pending_, packed(floors, lanes));
    store(memory_.rows + pending_, packed(rows, lanes));
    pending_ += __builtin_popcount(lanes);
  }

  ROMO_INLINE void make_room(Screen& screen) {
    if (pending_ > memory_.capacity) settle(screen, memory_.capacity / 2);
  }

  // Ranks candidates, best first, until at most `left` remain, and narrows the screen.
  __attribute__((noinline)) void settle(Screen& screen, int64_t left) {
    if (abandoned) return;
    int64_t wanted = best.k();
    do {
      rank_lowest(wanted);
      wanted *= 4;
      if (ranked + pending_ > budget_) abandoned = true, pending_ = 0, entry_ = -INFINITY;
    } while (pending_ > left);
    screen.narrow_to(entry_);
  }

  const Query query;
  BestK best;
  int64_t ranked = 0;
  bool abandoned = false;

 private:
  ROMO_INLINE Floats floors_at(int64_t i) const { return load<Floats>(memory_.floors + i); }

  void rank_lowest(int64_t wanted) {
    store(memory_.floors + pending_, splat(NAN));  // fails every comparison
    const float cut = cut_for(wanted);
    int64_t count = 0;
    for (int64_t i = 0, n = pending_; i < n; i += kFloats) {
      const uint32_t lanes = lanes_at_most(floors_at(i), cut);
      store(memory_.chosen + count, packed(load<Ints>(memory_.rows + i), lanes));
      count += __builtin_popcount(lanes);
    }
    if ((ranked += count) > budget_) return;
    pool_.rank(query, memory_.chosen, count, ranking_, best);
    best.trim();

    // A row yet to come loses a tie, so it must beat the worst key by a whole grain.
    const double key = best.worst() + 2 * ranking_.resolution() * std::fabs(best.worst());
    const float bar = best.worst() == kNoRank ? INFINITY : levels_.ceiling(key);
    entry_ = bar < INFINITY && grain_ > 0 ? levels_.ceiling(key - 0.99 * grain_) : bar;
    count = 0;
    for (int64_t i = 0, n = pending_; i < n; i += kFloats) {
      const Floats floors = floors_at(i);
      const uint32_t lanes = lanes_at_most(floors, bar) & ~lanes_at_most(floors, cut);
      store(memory_.floors + count, packed(floors, lanes));
      store(memory_.rows + count, packed(load<Ints>(memory_.rows + i), lanes));
      count += __builtin_popcount(lanes);
    }
    pending_ = count;
  }

  // A floor that at least `wanted` candidates do not exceed, and usually not many more.
  float cut_for(int64_t wanted) const {
    constexpr int kHalvings = 8;  // beyond that, the floors are as good as tied
    const int64_t enough = round_up(wanted + wanted / 8, Pool::kAtOnce), n = pending_;
    const int64_t groups = round_up(wanted, kFloats);
    if (n <= std::max(enough, groups)) return INFINITY;
    Floats lowest = splat(INFINITY), highest = -lowest;  // of the minima of that many groups
    for (int64_t first = 0; first < groups; first += kFloats) {
      Floats least = floors_at(first);
      for (int64_t i = first + groups; i < n; i += groups) least = min(floors_at(i), least);
      lowest = min(lowest, least), highest = max(highest, least);
    }
    float low = smallest(lowest), high = -smallest(-highest);
    for (int halving = 0; halving < kHalvings; ++halving) {
      const float middle = 0.5f * (low + high);
      int64_t count = 0;
      for (int64_t i = 0; i < n; i += kFloats) {
        count += __builtin_popcount(lanes_at_most(floors_at(i), middle));
      }
      if (count >= wanted && count <= enough) return middle;
      (count < wanted ? low : high) = middle;
    }
    return high;
  }

  const Pool& pool_;
  const Ranking& ranking_;
  const Levels levels_;
  const double grain_;
  const Memory memory_;
  const int64_t budget_;
  int64_t pending_ = 0;
  float entry_ = INFINITY;  // the floor that a new candidate must not exceed
};

}  // namespace
}  // namespace romo::cpu
