// The scan's inner loop: exact integer products of a few queries' codes with a block of rows'.
//
// A 32-bit *word* holds four columns as bytes, or two as int16. Within a block comes word 0 of
// every row, then word 1, and so on, and a tile of queries is laid out likewise. So one vector
// holds one word of kFloats rows, and is multiplied by one word of a query in every lane.
#pragma once

#include "cpu/integer_dots.h"

namespace romo::cpu {
namespace {

constexpr int kBlockRows = 2 * kFloats;
constexpr int kTileQueries = kFloats == 16 ? 12 : 6;  // as many as the registers hold

// What a code must keep within, for the products' sums to be exact.
struct CodeLimits {
  int largest;
  float half_span;  // the length of the columns that one 16-bit sum covers, or 0 for any
};

// Two columns to a word, for data that bytes cannot tell apart.
struct ShortCodes {
  using Column = int16_t;
  using Dots = ShortDots;
  static constexpr int64_t kSpan = INT32_MAX;
  static constexpr CodeLimits kOfRows{32767, 0}, kOfQueries = kOfRows;
};

// Four columns to a word. Without an instruction that sums four products in 32 bits, they are
// summed in 16 bits over a *span* of words, which is twice as fast as widening each. The sums may
// wrap on the way, and by Cauchy-Schwarz their totals fit: 224 * 146 < 2^15. One pair of products
// must not saturate either: 2 * 255 * 64 < 2^15.
struct ByteCodes {
  using Column = int8_t;
  using Dots = ByteDots;
  static constexpr int64_t kSpan = Dots::kWide ? INT32_MAX : 16;
  static constexpr CodeLimits kOfRows{127, Dots::kWide ? 0 : 224};
  static constexpr CodeLimits kOfQueries{Dots::kWide ? 127 : 64, Dots::kWide ? 0 : 146};
};

// The words that a query takes in a tile: each span is led by the value that its sums start from.
template <class Codes>
int64_t words_in_tile(int64_t words) {
  return words + ceil_div(words, Codes::kSpan);
}

// `code` is padded with zeros to whole vectors.
template <class Codes>
void place_in_tile(const uint32_t* code, int64_t words, uint32_t* out, int64_t queries) {
  for (int64_t first = 0; first < words; first += Codes::kSpan) {
    const int64_t end = std::min(words, first + Codes::kSpan);
    typename Codes::Dots of_zero_row{};
    for (int64_t w = first; w < end; w += kFloats) {
      of_zero_row.add(Words{} + Codes::Dots::kRowBias, load<Words>(code + w));
    }
    *out = of_zero_row.cancelling_start(), out += queries;
    for (int64_t w = first; w < end; ++w) *out = code[w], out += queries;
  }
}

// `dots` is by query, then by half of the block.
template <class Codes, int kQueries>
ROMO_INLINE void multiply_tile(const uint32_t* tile, const uint32_t* block, int64_t words,
                               Words (&dots)[kQueries][2]) {
  const auto add_span = [&](int64_t count, bool first) __attribute__((always_inline)) {
    typename Codes::Dots sums[kQueries][2];
    ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
      sums[q][0].sums = sums[q][1].sums = Words{} + tile[q];
    }
    tile += kQueries;
    const uint32_t* const end = block + count * kBlockRows;
    do {
      const Words low = load<Words>(block), high = load<Words>(block + kFloats);
      ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
        const Words query = Words{} + tile[q];
        sums[q][0].add(low, query), sums[q][1].add(high, query);
      }
      tile += kQueries, block += kBlockRows;
    } while (block < end);
    ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
      ROMO_UNROLL for (int h = 0; h < 2; ++h) {
        dots[q][h] = first ? sums[q][h].total() : dots[q][h] + sums[q][h].total();
      }
    }
  };
  if constexpr (Codes::kSpan == INT32_MAX) return add_span(words, true);
  add_span(std::min(words, Codes::kSpan), true);
  while ((words -= Codes::kSpan) > 0) add_span(std::min(words, Codes::kSpan), false);
}

}  // namespace
}  // namespace romo::cpu
