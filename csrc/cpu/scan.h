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
        rows_((count + 1) * list_size()),
        screens_(round_up(count, kTileQueries)) {
    lists.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      const Shortlist::Memory memory{ranks_.at(i * BestK::size(search.k)),
                                     floors_.at(i * list_size()), rows_.at(i * list_size()),
                                     rows_.at(count * list_size()), capacity_};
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
        for (int64_t q = 0; q < count; ++q) lists[q].settle(screens_[q], capacity_ / 2);
        due = kGrowth * (first - begin);
      }
      Strip rows{{codes.at(0), steps, bases}, first, std::min(strip, end - first), subset};
      if (subset) sketch_.gather(subset + first, rows.count, rows.blocks);
      if (!subset) rows.blocks = sketch_.at(first);
      for (int64_t q = 0; q < count; q += kTileQueries) {
        sketch_.shorts ? pass<ShortCodes>(q, rows) : pass<ByteCodes>(q, rows);
      }
    }
    for (int64_t q = 0; q < count; ++q) lists[q].settle(screens_[q], 0);
  }

  std::vector<Shortlist> lists;

 private:
  static constexpr int64_t kStripBlocks = 16;
  static constexpr int64_t kGrowth = 4;  // of the rows seen, from one settling to the next

  struct Strip {
    Blocks blocks;
    int64_t first, count;
    const int32_t* subset;
  };

  // The rows seen before the first are ranked: more, the dearer it is to rank k of them.
  static int64_t opening(int64_t k, int64_t width) {
    return std::max(4 * k, std::clamp<int64_t>(k * (32 + width / 4), 256, 8192));
  }

  int64_t list_size() const { return round_up(capacity_, kFloats) + 3 * kFloats; }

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
    admit(first, strip, hits);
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
      ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
        Floats excess[2];
        ROMO_UNROLL for (int h = 0; h < 2; ++h) {
          const Floats dot = __builtin_convertvector((Ints)dots[q][h], Floats);
          excess[h] = screens[q].excess(hit_dots_[hits][h] = dot, step[h], base[h]);
        }
        hit_places_[hits] = row + q;
        hits += lanes_at_most(min(excess[0], excess[1]), screens[q].limit()) != 0;
      }
    }
    return hits;
  }

  __attribute__((noinline)) void admit(int64_t first, const Strip& strip, int64_t hits) {
    static_assert(kTileQueries <= kBlockRows, "a hit's place holds its query in the low bits");
    for (int64_t hit = 0; hit < hits; ++hit) {
      const int64_t q = hit_places_[hit] % kBlockRows, block = hit_places_[hit] - q;
      Shortlist& list = lists[first + q];
      Screen& screen = screens_[first + q];
      ROMO_UNROLL for (int h = 0; h < 2; ++h) {
        const int32_t at = block + h * kFloats;
        Ints rows = lane_numbers() + static_cast<int32_t>(strip.first + at);
        const Floats floors = screen.floor(hit_dots_[hit][h], load<Floats>(strip.blocks.steps + at),
                                           load<Floats>(strip.blocks.bases + at));
        uint32_t lanes = list.entering(floors) & first_lanes<Floats>(strip.count - at);
        if (strip.subset) {
          rows = load<Ints>(strip.subset + strip.first + at);
        } else if (filter_.any()) {
          lanes = passing(strip.first + at, lanes);
        }
        list.add(floors, rows, lanes);
      }
      list.make_room(screen);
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
  std::vector<Screen> screens_;  // padded to whole tiles
  Floats hit_dots_[kStripBlocks * kTileQueries][2];
  uint32_t hit_places_[kStripBlocks * kTileQueries];  // the block's first row, plus the query
};

}  // namespace
}  // namespace romo::cpu
