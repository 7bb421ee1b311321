// The scan's inner loop: exact int16 dot products of a few queries with a block of rows.
//
// Within a block come columns 0 and 1 of every row, then columns 2 and 3, and so on: one vector
// holds one *pair* of columns for kFloats rows.
//
// Where a multiplication and its addition are separate instructions, Winograd's identity (1968)
// halves the multiplications, which many processors issue on one port only:
//   x0 q0 + x1 q1 = (x0 + q1) (x1 + q0) - x0 x1 - q0 q1.
// The last two terms are summed once per row and per query. The sums may wrap: modulo 2^32 the
// result is still exact.
#pragma once

#include "cpu/simd.h"

namespace romo::cpu {
namespace {

#if ROMO_VNNI || ROMO_NEON
constexpr bool kWinograd = false;
#else
constexpr bool kWinograd = true;
#endif
constexpr int kBlockRows = 2 * kFloats;
constexpr int kTileQueries = kWinograd && kFloats < 16 ? 4 : 6;  // as many as the registers hold
constexpr int kLargestCode = 16383;                              // so that two add up in an int16

// The terms of the identity that depend on one code alone.
inline uint32_t own_terms(const int16_t* code, int64_t pairs) {
  uint32_t total = 0;
  for (int64_t c = 0; kWinograd && c + 4 <= 2 * pairs; c += 4) {
    total += code[c] * code[c + 2] + code[c + 1] * code[c + 3];
  }
  return total;
}

// The queries' codes follow one another. `dots` is by query, then by half of the block.
template <int kQueries>
ROMO_INLINE void multiply_tile(const int16_t* codes, const uint32_t* query_terms,
                               const int32_t* block, const uint32_t* row_terms, int64_t pairs,
                               Floats (&dots)[kQueries][2]) {
  const auto of_rows = [&](int64_t pair, int half) {
    return load<Shorts>(block + pair * kBlockRows + half * kFloats);
  };
  const auto of_query = [&](int64_t pair, int q) {
    return (Shorts)(Ints{} + load<int32_t>(codes + 2 * (q * pairs + pair)));
  };
  PairDots sums[kQueries][2];
  int64_t p = 0;
  for (; kWinograd && p + 2 <= pairs; p += 2) {
    const Shorts x[2][2] = {{of_rows(p, 0), of_rows(p + 1, 0)}, {of_rows(p, 1), of_rows(p + 1, 1)}};
    ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
      const Shorts q0 = of_query(p, q), q1 = of_query(p + 1, q);
      ROMO_UNROLL for (int h = 0; h < 2; ++h) sums[q][h].add(x[h][0] + q1, x[h][1] + q0);
    }
  }
  for (; p < pairs; ++p) {
    const Shorts x[2] = {of_rows(p, 0), of_rows(p, 1)};
    ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
      ROMO_UNROLL for (int h = 0; h < 2; ++h) sums[q][h].add(x[h], of_query(p, q));
    }
  }
  ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
    ROMO_UNROLL for (int h = 0; h < 2; ++h) {
      Words total = sums[q][h].total();
      if (kWinograd) total -= load<Words>(row_terms + h * kFloats) + query_terms[q];
      dots[q][h] = __builtin_convertvector((Ints)total, Floats);
    }
  }
}

}  // namespace
}  // namespace romo::cpu
