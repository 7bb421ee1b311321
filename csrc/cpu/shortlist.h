// One query's progress through a scan: its best exact ranks so far, and the *candidates*, which are
// rows that those do not yet rule out. Candidates wait, with their floors, for as long as possible:
// the most promising few are ranked first, and that rules out most of the rest.
#pragma once

#include "cpu/frame.h"

namespace romo::cpu {
namespace {

class Shortlist {
 public:
  // The last three hold as many values as can be pending, and a vector to spare.
  struct Memory {
    double* ranks;
    float* floors;
    int32_t *rows, *chosen;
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

  // Rows must come in ascending order.
  ROMO_INLINE void add(const Floats* floors, const Ints* rows, const uint32_t* lanes) {
    float* const to_floors = memory_.floors + pending_;
    int32_t* const to_rows = memory_.rows + pending_;
    const Floats some_floors[] = {packed(floors[0], lanes[0]), packed(floors[1], lanes[1])};
    const Ints some_rows[] = {packed(rows[0], lanes[0]), packed(rows[1], lanes[1])};
    const int low = __builtin_popcount(lanes[0]);
    pending_ += low + __builtin_popcount(lanes[1]);
    store(to_floors, some_floors[0]), store(to_floors + low, some_floors[1]);
    store(to_rows, some_rows[0]), store(to_rows + low, some_rows[1]);
  }

  int64_t pending() const { return pending_; }

  // A round of ranking takes three steps, so that a group of queries can take each one together.
  // The first picks about `wanted` candidates with the lowest floors, and returns how many.
  __attribute__((noinline)) int64_t choose(int64_t wanted) {
    store(memory_.floors + pending_, splat(NAN));  // fails every comparison
    const float cut = cut_ = cut_for(wanted);
    const Memory memory = memory_;
    int64_t count = 0;
    for (int64_t i = 0, n = pending_; i < n; i += kFloats) {
      const uint32_t lanes = lanes_at_most(load<Floats>(memory.floors + i), cut);
      store(memory.chosen + count, packed(load<Ints>(memory.rows + i), lanes));
      count += __builtin_popcount(lanes);
    }
    next_ = 0;
    return chosen_ = (ranked += count) > budget_ ? 0 : count;
  }

  // Ranks the chosen rows below this one, and a few more to fill the last vector.
  void rank_chosen(int64_t below) {
    const int64_t first = next_;
    while (next_ < chosen_ && memory_.chosen[next_] < below) next_ += Pool::kAtOnce;
    next_ = std::min(next_, chosen_);
    if (next_ > first) pool_.rank(query, memory_.chosen + first, next_ - first, ranking_, best);
  }

  // Drops the candidates that are now ranked or ruled out.
  __attribute__((noinline)) void narrow(Screen& screen) {
    best.trim();
    // A row yet to come loses a tie, so it must beat the worst key by a whole grain.
    const double key = ranking_.key_above(best.worst());
    const float bar = best.worst() == kNoRank ? INFINITY : levels_.ceiling(key), cut = cut_;
    entry_ = bar < INFINITY && grain_ > 0 ? levels_.ceiling(key - 0.99 * grain_) : bar;
    const Memory memory = memory_;
    int64_t count = 0;
    for (int64_t i = 0, n = pending_; i < n; i += kFloats) {
      const Floats floors = load<Floats>(memory.floors + i);
      const uint32_t lanes = lanes_at_most(floors, bar) & ~lanes_at_most(floors, cut);
      store(memory.floors + count, packed(floors, lanes));
      store(memory.rows + count, packed(load<Ints>(memory.rows + i), lanes));
      count += __builtin_popcount(lanes);
    }
    pending_ = count;
    if (ranked + pending_ > budget_) abandoned = true, pending_ = 0, entry_ = -INFINITY;
    screen.narrow_to(entry_);
  }

  // Starts fetching the chosen rows.
  void prefetch() const { pool_.prefetch(memory_.chosen, chosen_); }

  const Query query;
  BestK best;
  int64_t ranked = 0;
  bool abandoned = false;

 private:
  ROMO_INLINE Floats floors_at(int64_t i) const { return load<Floats>(memory_.floors + i); }

  // A floor that at least `wanted` candidates do not exceed, and usually not many more.
  float cut_for(int64_t wanted) const {
    constexpr int kHalvings = 8;    // beyond that, the floors are as good as tied
    constexpr int kLongRow = 2048;  // bytes: the rows that fill up a vector are no longer free
    const int64_t unit = pool_.rows.row_bytes() < kLongRow ? Pool::kAtOnce : 1;
    const int64_t enough = round_up(wanted + wanted / 8, unit), n = pending_;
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
  int64_t pending_ = 0, chosen_ = 0, next_ = 0;
  float cut_ = 0;           // the highest floor of a chosen row
  float entry_ = INFINITY;  // the floor that a new candidate must not exceed
};

}  // namespace
}  // namespace romo::cpu
