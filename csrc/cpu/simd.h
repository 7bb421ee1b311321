// Vectors of the target's width, and every intrinsic that the kernels use.
#pragma once

#include "common/views.h"

namespace romo::cpu {
namespace {

// X86(add_ps) is that intrinsic at this target's width.
#if ROMO_X86_BITS == 512
#define X86(name) _mm512_##name
#elif ROMO_X86_BITS == 256
#define X86(name) _mm256_##name
#elif ROMO_X86_BITS == 128
#define X86(name) _mm_##name
#endif

constexpr int kFloats = ROMO_VECTOR_BYTES / 4, kDoubles = ROMO_VECTOR_BYTES / 8;

typedef float Floats __attribute__((vector_size(4 * kFloats)));
typedef int32_t Ints __attribute__((vector_size(4 * kFloats)));
typedef int16_t Shorts __attribute__((vector_size(4 * kFloats)));
typedef double Doubles __attribute__((vector_size(8 * kDoubles)));
typedef long long Longs __attribute__((vector_size(8 * kDoubles)));
typedef float NarrowedDoubles __attribute__((vector_size(4 * kDoubles)));

#define ROMO_INLINE inline __attribute__((always_inline))
#define ROMO_UNROLL _Pragma("GCC unroll 16")

template <class Vector>
ROMO_INLINE Vector load(const void* from) {
  Vector v;
  memcpy(&v, from, sizeof v);
  return v;
}

ROMO_INLINE Doubles splat(double x) { return x - Doubles{}; }
ROMO_INLINE Floats splat(float x) { return x - Floats{}; }

#ifdef X86
ROMO_INLINE Doubles min(Doubles a, Doubles b) { return X86(min_pd)(a, b); }
ROMO_INLINE Doubles max(Doubles a, Doubles b) { return X86(max_pd)(a, b); }
#else
ROMO_INLINE Doubles min(Doubles a, Doubles b) { return a < b ? a : b; }
ROMO_INLINE Doubles max(Doubles a, Doubles b) { return a > b ? a : b; }
#endif

// a * b + c, rounded the same way wherever it is inlined.
ROMO_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
#if ROMO_X86_BITS >= 256
  return X86(fmadd_pd)(a, b, c);
#elif ROMO_NEON
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

// kDoubles floats, as doubles.
ROMO_INLINE Doubles widen(const float* from) {
#if ROMO_X86_BITS >= 256
  return X86(cvtps_pd)(load<NarrowedDoubles>(from));
#elif ROMO_X86_BITS
  return _mm_cvtps_pd(_mm_castpd_ps(_mm_set_sd(load<double>(from))));
#elif ROMO_NEON
  return vcvt_f64_f32(vld1_f32(from));
#else
  return __builtin_convertvector(load<NarrowedDoubles>(from), Doubles);
#endif
}

// Fewer floats than that, followed by zeros. Nothing past them is read.
ROMO_INLINE Doubles widen(const float* from, int count) {
#if ROMO_X86_BITS == 512
  return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << count) - 1, from));
#elif ROMO_X86_BITS == 256
  const __m128i wanted = _mm_cmpgt_epi32(_mm_set1_epi32(count), _mm_setr_epi32(0, 1, 2, 3));
  return _mm256_cvtps_pd(_mm_maskload_ps(from, wanted));
#else
  Doubles v{};
  for (int i = 0; i < kDoubles - 1; ++i) v[i] = i < count ? from[i] : 0;
  return v;
#endif
}

// The lanes moved up by one, with `first` in lane 0.
ROMO_INLINE Doubles shift_up(Doubles v, double first) {
#if ROMO_X86_BITS == 256
  return _mm256_blend_pd(_mm256_permute4x64_pd(v, 0x90), splat(first), 1);
#else
  Doubles shifted = splat(first);
  ROMO_UNROLL for (int i = 1; i < kDoubles; ++i) shifted[i] = v[i - 1];
  return shifted;
#endif
}

// Combines all lanes, halving the vector each time.
template <int kStride = kDoubles / 2, class Combine>
ROMO_INLINE double reduce(Doubles v, Combine combine) {
  Doubles other = v;
  ROMO_UNROLL for (int i = 0; i < kDoubles; ++i) other[i] = v[i ^ kStride];
  v = combine(v, other);
  if constexpr (kStride > 1) return reduce<kStride / 2>(v, combine);
  return v[0];
}
ROMO_INLINE double sum(Doubles v) {
  return reduce(v, [](Doubles a, Doubles b) { return a + b; });
}
ROMO_INLINE double smallest(Doubles v) {
  return reduce(v, [](Doubles a, Doubles b) { return min(a, b); });
}

// One bit for each lane in which a comparison held.
template <class Mask>
ROMO_INLINE uint32_t lanes_set(Mask mask) {
#ifdef X86
  constexpr bool kWide = sizeof mask[0] == 8;
#if ROMO_X86_BITS == 512
  return kWide ? _mm512_movepi64_mask((Longs)mask) : _mm512_movepi32_mask((Longs)mask);
#else
  return kWide ? X86(movemask_pd)((Doubles)mask) : X86(movemask_ps)((Floats)mask);
#endif
#else
  uint32_t bits = 0;
  ROMO_UNROLL for (size_t i = 0; i < sizeof mask / sizeof mask[0]; ++i) bits |= mask[i] & (1 << i);
  return bits;
#endif
}

ROMO_INLINE bool all_set(Ints mask) {
#if ROMO_NEON
  return vminvq_u32((uint32x4_t)mask) != 0;
#else
  return lanes_set(mask) == (1u << kFloats) - 1;
#endif
}

// Running int16 dot products: lane i sums the products of elements 2i and 2i + 1.
struct PairDots {
#if ROMO_NEON
  int32x4_t low{}, high{};
  ROMO_INLINE void add(Shorts a, Shorts b) {
    low = vmlal_s16(low, vget_low_s16(a), vget_low_s16(b));
    high = vmlal_high_s16(high, a, b);
  }
  ROMO_INLINE Ints total() const { return vpaddq_s32(low, high); }
#else
  Ints sums{};
  ROMO_INLINE void add(Shorts a, Shorts b) {
#if ROMO_VNNI
    sums = (Ints)_mm512_dpwssd_epi32((Longs)sums, (Longs)a, (Longs)b);
#elif defined(X86)
    sums += (Ints)X86(madd_epi16)((Longs)a, (Longs)b);
#else
    for (int i = 0; i < kFloats; ++i) sums[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
#endif
#ifdef X86
    asm("" : "+v"(sums));  // keeps the sum in one register; GCC otherwise copies and spills it
#endif
  }
  ROMO_INLINE Ints total() const { return sums; }
#endif
};

// Reads and writes the columns that one vector of doubles covers in a row of floats.
template <bool kWhole>
struct Columns {
  int64_t first;
  int count;

  ROMO_INLINE Doubles read(const float* row) const {
    return kWhole ? widen(row + first) : widen(row + first, count);
  }
  ROMO_INLINE void write(float* row, Doubles v) const {
    const auto narrowed = __builtin_convertvector(v, NarrowedDoubles);
    if (kWhole) return void(memcpy(row + first, &narrowed, sizeof narrowed));
    ROMO_UNROLL for (int i = 0; i < kDoubles - 1; ++i) {
      if (i < count) row[first + i] = narrowed[i];
    }
  }
};

// Calls body(columns) for each vector's worth of a row, the last of which may be partial.
template <class Body>
ROMO_INLINE void for_columns(int64_t width, Body body) {
  int64_t first = 0;
  for (; first + kDoubles <= width; first += kDoubles) body(Columns<true>{first, kDoubles});
  if (first < width) body(Columns<false>{first, static_cast<int>(width - first)});
}
#define ROMO_COLUMNS(name) [&](auto name) __attribute__((always_inline))

}  // namespace
}  // namespace romo::cpu
