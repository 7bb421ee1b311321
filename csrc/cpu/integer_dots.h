// Running sums of integer products, in each target's instructions. Every 32-bit lane sums the
// products of the columns in its word. See tile.h.
#pragma once

#include "cpu/simd.h"

namespace romo::cpu {
namespace {

typedef uint16_t Halves __attribute__((vector_size(4 * kFloats)));

// Keeps a sum in one register, which GCC otherwise copies and spills. It takes a value: an asm on
// a member would keep the whole tile of sums in memory.
ROMO_INLINE Words pinned(Words sums) {
#ifdef X86
  asm("" : "+v"(sums));
#endif
  return sums;
}

#if ROMO_X86_BITS >= 256
// Adds 16-bit or 32-bit terms in place. Written as a sum, it would cost GCC a move too.
template <int kBits>
ROMO_INLINE Words plus(Words sums, Longs terms) {
  if (kBits == 16) asm("vpaddw %1, %0, %0" : "+v"(sums) : "v"(terms));
  if (kBits == 32) asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(terms));
  return sums;
}
#endif

struct ShortDots {
  static constexpr uint32_t kRowBias = 0;
  Words sums;
#if ROMO_NEON
  int32x4_t upper{};  // for lanes 2 and 3, while `sums` serves 0 and 1
  ROMO_INLINE void add(Words rows, Words query) {
    const Shorts a = (Shorts)rows, b = (Shorts)query;
    sums = (Words)vmlal_s16((int32x4_t)sums, vget_low_s16(a), vget_low_s16(b));
    upper = vmlal_high_s16(upper, a, b);
  }
  ROMO_INLINE Words total() const { return (Words)vpaddq_s32((int32x4_t)sums, upper); }
#else
  ROMO_INLINE void add(Words rows, Words query) {
#if ROMO_VNNI
    sums = (Words)_mm512_dpwssd_epi32((Longs)sums, (Longs)rows, (Longs)query);
#elif ROMO_X86_BITS >= 256
    sums = plus<32>(sums, X86(madd_epi16)((Longs)rows, (Longs)query));
#elif defined(X86)
    sums += (Words)X86(madd_epi16)((Longs)rows, (Longs)query);
#else
    const Shorts a = (Shorts)rows, b = (Shorts)query;
    for (int i = 0; i < kFloats; ++i) sums[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
#endif
    sums = pinned(sums);
  }
  ROMO_INLINE Words total() const { return sums; }
#endif
  uint32_t cancelling_start() const { return 0; }
};

struct ByteDots {
#if ROMO_VNNI || ROMO_DOTPROD || __ARM_FEATURE_DOTPROD
  static constexpr bool kWide = true;
#else
  static constexpr bool kWide = false;  // each half of a lane is a 16-bit sum of its own
#endif
  // x86 multiplies unsigned bytes by signed ones, so there each of a row's has 128 added to it.
#if ROMO_X86_BITS >= 256
  static constexpr uint32_t kRowBias = 0x80808080;
#else
  static constexpr uint32_t kRowBias = 0;
#endif
  Words sums;

  ROMO_INLINE void add(Words rows, Words query) {
#if ROMO_VNNI
    sums = (Words)_mm512_dpbusd_epi32((Longs)sums, (Longs)rows, (Longs)query);
#elif ROMO_X86_BITS >= 256
    sums = plus<16>(sums, X86(maddubs_epi16)((Longs)rows, (Longs)query));
#elif ROMO_DOTPROD || __ARM_FEATURE_DOTPROD
    sums = (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)rows, (int8x16_t)query);
#else
    sums = (Words)((Halves)sums + odd(rows) * odd(query) + even(rows) * even(query));
#endif
    sums = pinned(sums);
  }

  ROMO_INLINE Words total() const {
    if (kWide) return sums;
#ifdef X86
    return (Words)X86(madd_epi16)((Longs)sums, (Longs)(Shorts{} + 1));
#else
    return (Words)(((Ints)(sums << 16) >> 16) + ((Ints)sums >> 16));
#endif
  }

  // A start for other sums that takes all of these off them.
  uint32_t cancelling_start() const {
    return kWide ? -sum(sums) : (-sum(sums) & 0xffff) | -sum(sums >> 16) << 16;
  }

 private:
  static ROMO_INLINE Halves odd(Words bytes) { return (Halves)((Shorts)bytes >> 8); }
  static ROMO_INLINE Halves even(Words bytes) { return odd((Words)((Halves)bytes << 8)); }
};

// Writes each lane as a `Column`, which must hold it.
template <class Column>
ROMO_INLINE void store_narrowed(Column* to, Ints v) {
#if ROMO_X86_BITS == 256
  __m128i packed =
      _mm_packs_epi32(_mm256_castsi256_si128((Longs)v), _mm256_extracti128_si256((Longs)v, 1));
  if (sizeof(Column) == 1) packed = _mm_packs_epi16(packed, packed);
#else
  typedef Column Packed __attribute__((vector_size(kFloats * sizeof(Column))));
  const Packed packed = __builtin_convertvector(v, Packed);
#endif
  memcpy(to, &packed, kFloats * sizeof(Column));
}

}  // namespace
}  // namespace romo::cpu
