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
typedef uint32_t Words __attribute__((vector_size(4 * kFloats)));
typedef int16_t Shorts __attribute__((vector_size(4 * kFloats)));
typedef double Doubles __attribute__((vector_size(8 * kDoubles)));
typedef long long Longs __attribute__((vector_size(8 * kDoubles)));
typedef float NarrowedDoubles __attribute__((vector_size(4 * kDoubles)));

#define ROMO_INLINE inline __attribute__((always_inline))
#define ROMO_UNROLL _Pragma("GCC unroll 16")

template <class Vector>
using Scalar = std::decay_t<decltype(Vector{}[0])>;
template <class Vector>
constexpr int kLanes = sizeof(Vector) / sizeof(Scalar<Vector>);

template <class Vector>
ROMO_INLINE Vector load(const void* from) {
  Vector v;
  memcpy(&v, from, sizeof v);
  return v;
}

ROMO_INLINE Doubles splat(double x) { return x - Doubles{}; }
ROMO_INLINE Floats splat(float x) { return x - Floats{}; }

template <class Vector>
ROMO_INLINE Vector min(Vector a, Vector b) {
  return a < b ? a : b;
}
template <class Vector>
ROMO_INLINE Vector max(Vector a, Vector b) {
  return a > b ? a : b;
}
#ifdef X86  // GCC does not always find these by itself
ROMO_INLINE Doubles min(Doubles a, Doubles b) { return X86(min_pd)(a, b); }
ROMO_INLINE Doubles max(Doubles a, Doubles b) { return X86(max_pd)(a, b); }
ROMO_INLINE Floats min(Floats a, Floats b) { return X86(min_ps)(a, b); }
ROMO_INLINE Floats max(Floats a, Floats b) { return X86(max_ps)(a, b); }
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

// Fewer floats than a vector holds, followed by zeros. Nothing past them is read.
ROMO_INLINE Floats load_first(const float* from, int count) {
#if ROMO_X86_BITS == 512
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif ROMO_X86_BITS == 256
  return _mm256_maskload_ps(from, (Longs)(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
  Floats v{};
  ROMO_UNROLL for (int i = 0; i < kFloats - 1; ++i) v[i] = i < count ? from[i] : 0;
  return v;
#endif
}

// The lanes moved up by one, with `first` in lane 0.
template <class Vector>
ROMO_INLINE Vector shift_up(Vector v, Scalar<Vector> first) {
#if ROMO_X86_BITS == 256
  if constexpr (kLanes<Vector> == 4) {
    return _mm256_shuffle_pd(_mm256_insertf128_pd(splat(first), _mm256_castpd256_pd128(v), 1), v,
                             5);
  } else {
    const __m256 low = _mm256_insertf128_ps(splat(first), _mm256_castps256_ps128(v), 1);
    return (Floats)_mm256_alignr_epi8((Longs)v, (Longs)low, 12);
  }
#else
  Vector shifted = splat(first);
  ROMO_UNROLL for (int i = 1; i < kLanes<Vector>; ++i) shifted[i] = v[i - 1];
  return shifted;
#endif
}

// The sum or the least of all lanes, found by folding the vector in half again and again.
template <bool kSum, class T, int kCount>
ROMO_INLINE T fold(const T* lanes) {
  if constexpr (kCount == 2) {
    return kSum ? lanes[0] + lanes[1] : min(lanes[0], lanes[1]);
  } else {
    typedef T Half __attribute__((vector_size(kCount / 2 * sizeof(T))));
    Half low, high;
    memcpy(&low, lanes, sizeof low);
    memcpy(&high, lanes + kCount / 2, sizeof high);
    low = kSum ? low + high : low < high ? low : high;
    return fold<kSum, T, kCount / 2>(reinterpret_cast<const T*>(&low));
  }
}
template <class Vector>
ROMO_INLINE Scalar<Vector> sum(Vector v) {
  return fold<true, Scalar<Vector>, kLanes<Vector>>(reinterpret_cast<const Scalar<Vector>*>(&v));
}
ROMO_INLINE double smallest(Doubles v) {
  return fold<false, double, kDoubles>(reinterpret_cast<const double*>(&v));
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
  ROMO_INLINE Words total() const { return (Words)vpaddq_s32(low, high); }
#else
  Words sums{};
  ROMO_INLINE void add(Shorts a, Shorts b) {
#if ROMO_VNNI
    sums = (Words)_mm512_dpwssd_epi32((Longs)sums, (Longs)a, (Longs)b);
#elif defined(X86)
    sums += (Words)X86(madd_epi16)((Longs)a, (Longs)b);
#else
    for (int i = 0; i < kFloats; ++i) sums[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
#endif
#ifdef X86
    asm("" : "+v"(sums));  // keeps the sum in one register; GCC otherwise copies and spills it
#endif
  }
  ROMO_INLINE Words total() const { return sums; }
#endif
};

// Reads and writes the columns that one vector, of Floats or Doubles, covers in a row of floats.
template <class Vector, bool kWhole = true>
struct Columns {
  int64_t first;
  int count = kLanes<Vector>;

  ROMO_INLINE Vector read(const float* row) const {
    if constexpr (kLanes<Vector> == kFloats) {
      return kWhole ? load<Floats>(row + first) : load_first(row + first, count);
    } else {
      if (kWhole) return widen(row + first);
      const Floats some = load_first(row + first, count);
      return widen(reinterpret_cast<const float*>(&some));
    }
  }
  ROMO_INLINE void write(float* row, Vector v) const {
    ROMO_UNROLL for (int i = 0; i < kLanes<Vector>; ++i) {
      if (kWhole || i < count) row[first + i] = v[i];
    }
  }
};

// Calls body(columns) for each vector's worth of a row, the last of which may be partial.
template <class Vector = Doubles, class Body>
ROMO_INLINE void for_columns(int64_t width, Body body) {
  int64_t first = 0;
  for (; first + kLanes<Vector> <= width; first += kLanes<Vector>) body(Columns<Vector>{first});
  if (first < width) body(Columns<Vector, false>{first, static_cast<int>(width - first)});
}
#define ROMO_COLUMNS(name) [&](auto name) __attribute__((always_inline))

}  // namespace
}  // namespace romo::cpu
