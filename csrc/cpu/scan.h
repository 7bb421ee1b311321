// One pass of a group of queries over a sketch, on one thread.
//
// Every tile of queries passes over a *strip* of blocks while that is in the nearest cache. The
// inner loop has no branch on the data: it only notes *hits*, the blocks in which a query's screen
// lets some row through. Their rows then go to the queries' shortlists.
#pragma once

#include "cpu/shortlist.h"
#include "cpu/sketch.h"

namespace romo::cpu {
namespace {

class Scan {
 public:
  // For the search's queries with these numbers. `rows` is how many the pass will see.
  Scan(const Sketch& sketch, const Search& search, const Ranking& ranking, const int64_t* numbers,
       int64_t count, int64_t rows, int64_t budget)
      : sketch_(sketch),
        filter_(search.filter),
        opening_(opening(search.k, sketch.frame.width)),
        capacity_(std::min(rows, std::max<int64_t>(opening_, 2048))),
        tile_words_(sketch.shorts ? words_in_tile<ShortCodes>(sketch.words)
                                  : words_in_tile<ByteCodes>(sketch.words)),
        tiles_(round_up(count, kTileQueries) * tile_words_),
        ranks_(count * BestK::size(search.k)),
        floors_(count * list_size()),
        rows_(2 * count * list_size()),
        screens_(round_up(count, kTileQueries)) {
    lists.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      const Shortlist::Memory memory{ranks_.at(i * BestK::size(search.k)),
                                     floors_.at(i * list_size()), rows_.at(i * list_size()),
                                     rows_.at((count + i) * list_size())};
      lists.emplace_back(sketch.pool, sketch.frame, search, ranking, numbers[i], memory, budget);
    }
    sketch.shorts ? code_queries<ShortCodes>() : code_queries<ByteCodes>();
  }

  // Over rows begin to end, from the start of a block; or if there is a `subset`, over the rows at
  // those places in it.
  void run(int64_t begin, int64_t end, const int32_t* subset) {
    const int64_t count = lists.size(), words = sketch_.words;
    const int64_t strip = kBlockRows * std::min(kStripBlocks, ceil_div(4096, words * kBlockRows));
    const Buffer<uint32_t> codes(subset ? strip * words : 0);
    alignas(64) float steps[kStripBlocks * kBlockRows], bases[kStripBlocks * kBlockRows];
    for (int64_t first = begin, due = opening_; first < end; first += strip) {
      if (first - begin >= due && end - first > due / 2) {
        settle(0, count, capacity_ / 2);
        due = kGrowth * (first - begin);
      }
      Strip rows{{codes.at(0), steps, bases}, first, std::min(strip, end - first), subset};
      if (subset) sketch_.gather(subset + first, rows.count, rows.blocks);
      if (!subset) rows.blocks = sketch_.at(first);
      for (int64_t q = 0; q < count; q += kTileQueries) {
        sketch_.shorts ? pass<ShortCodes>(q, rows) : pass<ByteCodes>(q, rows);
      }
    }
    settle(0, count, 0);
  }

  std::vector<Shortlist> lists;

 private:
  static constexpr int64_t kStripBlocks = 16;  // at most, so that their hits stay in the cache too
  static constexpr int64_t kGrowth = 4;        // of the rows seen, from one settling to the next

  static constexpr int64_t kWindowBytes = 1 << 18;  // half of a small L2 cache

  struct Strip {
    Blocks blocks;
    int64_t first, count;
    const int32_t* subset;
  };

  // The rows seen before the first are ranked: more, the dearer it is to rank k of them.
  static int64_t opening(int64_t k, int64_t width) {
    return std::max(4 * k, std::clamp<int64_t>(k * (32 + width / 4), 256, 8192));
  }

  int64_t list_size() const {
    return round_up(capacity_, kFloats) + (kStripBlocks * 2 + 1) * kFloats;
  }

  // The last tile is the smallest of a few sizes that holds what is left.
  int64_t tile_size(int64_t first) const {
    const int64_t left = lists.size() - first;
    return left <= 2 ? left : left <= 4 ? 4 : std::min<int64_t>(left <= 8 ? 8 : 12, kTileQueries);
  }

  template <class Codes>
  void code_queries() {
    const int64_t count = lists.size(), last = (count - 1) / kTileQueries * kTileQueries;
    std::fill_n(tiles_.at(last * tile_words_), tile_size(last) * tile_words_, 0);
    sketch_.code<Codes>(
        count, Codes::kOfQueries,
        [&](int64_t q, float* out) { sketch_.frame.place_query(lists[q].query, out); },
        [&](int64_t q, Code coded, const uint32_t* code) {
          screens_[q] = {sketch_.pool.similarity, coded, sketch_.error};
          const int64_t first = q - q % kTileQueries;
          place_in_tile<Codes>(code, sketch_.words, tiles_.at(first * tile_words_ + q - first),
                               tile_size(first));
        });
  }

  template <class Codes>
  void pass(int64_t first, const Strip& strip) {
    const int64_t size = tile_size(first);
    const int64_t hits = size == kTileQueries ? screen<Codes, kTileQueries>(first, strip)
                         : size == 1          ? screen<Codes, 1>(first, strip)
                         : size == 2          ? screen<Codes, 2>(first, strip)
                         : size == 4 ? screen<Codes, 4>(first, strip)
                                     : screen<Codes, std::min(8, kTileQueries)>(first, strip);
    if (hits == 0) return;
    admit(first, strip, hits);
    for (int64_t q = first; q < std::min<int64_t>(first + size, lists.size()); ++q) {
      if (lists[q].pending() > capacity_) settle(q, q + 1, capacity_ / 2);
    }
  }

  // Returns the number of hits.
  template <class Codes, int kQueries>
  __attribute__((noinline)) int64_t screen(int64_t first, const Strip& strip) {
    const uint32_t* const tile = tiles_.at(first * tile_words_);
    const Screen* const screens = &screens_[first];
    const auto [codes, steps, bases] = strip.blocks;
    const int64_t words = sketch_.words, count = strip.count;
    int64_t hits = 0;
    for (int64_t row = 0; row < count; row += kBlockRows) {
      Words dots[kQueries][2];
      multiply_tile<Codes>(tile, codes + row * words, words, dots);
      const Floats step[] = {load<Floats>(steps + row), load<Floats>(steps + row + kFloats)};
      const Floats base[] = {load<Floats>(bases + row), load<Floats>(bases + row + kFloats)};
      bool hit[kQueries];
      Floats products[kQueries][2];
      ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
        Floats excess[2];
        ROMO_UNROLL for (int h = 0; h < 2; ++h) {
          products[q][h] = __builtin_convertvector((Ints)dots[q][h], Floats);
          excess[h] = screens[q].excess(products[q][h], step[h], base[h]);
        }
        hit[q] = lanes_at_most(min(excess[0], excess[1]), screens[q].limit()) != 0;
      }
      ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
        hit_values_[hits][0] = products[q][0], hit_values_[hits][1] = products[q][1];
        hit_places_[hits] = row + q;
        hits += hit[q];
      }
    }
    return hits;
  }

  // In two loops, since the second's stores would hold up the first's arithmetic.
  __attribute__((noinline)) void admit(int64_t first, const Strip strip, int64_t hits) {
    static_assert(kTileQueries <= kBlockRows, "a hit's place holds its query in the low bits");
    Shortlist* const tile = &lists[first];
    const Screen* const screens = &screens_[first];
    uint32_t lanes[kStripBlocks * kTileQueries][2];
    for (int64_t hit = 0; hit < hits; ++hit) {
      const uint32_t q = hit_places_[hit] % kBlockRows, block = hit_places_[hit] - q;
      const Screen screen = screens[q];
      ROMO_UNROLL for (int h = 0; h < 2; ++h) {
        const uint32_t at = block + h * kFloats;
        Floats& values = hit_values_[hit][h];
        values = screen.floor(values, load<Floats>(strip.blocks.steps + at),
                              load<Floats>(strip.blocks.bases + at));
        lanes[hit][h] = tile[q].entering(values);
      }
    }
    const bool filtered = filter_.any() && !strip.subset;
    for (int64_t hit = 0; hit < hits; ++hit) {
      const uint32_t q = hit_places_[hit] % kBlockRows, block = hit_places_[hit] - q;
      Ints rows[2];
      ROMO_UNROLL for (int h = 0; h < 2; ++h) {
        const int32_t at = block + h * kFloats, place = strip.first + at;
        rows[h] = strip.subset ? load<Ints>(strip.subset + place) : lane_numbers() + place;
        if (at + kFloats > strip.count) lanes[hit][h] &= first_lanes<Floats>(strip.count - at);
        if (filtered) lanes[hit][h] = passing(place, lanes[hit][h]);
      }
      tile[q].add(hit_values_[hit], rows, lanes[hit]);
    }
  }

  // Ranks these queries' candidates, best first, until each has at most `left`. Where they have
  // rows in common, the queries go through the pool together, one cached window at a time.
  __attribute__((noinline)) void settle(int64_t begin, int64_t end, int64_t left) {
    const Rows pool = sketch_.pool.rows;
    std::vector<int64_t> busy;
    for (int64_t wanted = lists[0].best.k(), above = 0;; wanted *= 4, above = left, busy.clear()) {
      int64_t chosen = 0;
      for (int64_t q = begin; q < end; ++q) {
        if (lists[q].pending() > above) busy.push_back(q), chosen += lists[q].choose(wanted);
      }
      const int64_t count = busy.size();
      if (count == 0) return;
      const int64_t windows = std::clamp<int64_t>(
          chosen / (count * Pool::kAtOnce), 1,
          chosen > pool.rows ? ceil_div(pool.rows * pool.row_bytes(), kWindowBytes) : 1);
      for (int64_t window = 1; window <= windows; ++window) {
        for (int64_t i = 0; i < count; ++i) {
          if (windows == 1 && i + 1 < count) lists[busy[i + 1]].prefetch();
          lists[busy[i]].rank_chosen(pool.rows * window / windows);
        }
      }
      for (const int64_t q : busy) lists[q].narrow(screens_[q]);
    }
  }

  uint32_t passing(int64_t first, uint32_t lanes) const {
    uint32_t kept = 0;
    for (; lanes; lanes &= lanes - 1) {
      kept |= uint32_t{filter_.passes(first + __builtin_ctz(lanes))} << __builtin_ctz(lanes);
    }
    return kept;
  }

  const Sketch& sketch_;
  const Filter filter_;
  const int64_t opening_, capacity_, tile_words_;
  const Buffer<uint32_t> tiles_;
  const Buffer<double> ranks_;
  const Buffer<float> floors_;
  const Buffer<int32_t> rows_;
  std::vector<Screen> screens_;                        // padded to whole tiles
  Floats hit_values_[kStripBlocks * kTileQueries][2];  // products, which become floors
  uint32_t hit_places_[kStripBlocks * kTileQueries];   // the block's first row, plus the query
};

}  // namespace
}  // namespace romo::cpu
