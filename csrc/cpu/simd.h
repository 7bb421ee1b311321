// Vectors of the target's width, and every intrinsic but those of integer_dots.h.
#pragma once

#include "common/arithmetic.h"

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

template <class Vector>
ROMO_INLINE void store(void* to, Vector v) {
  memcpy(to, &v, sizeof v);
}

ROMO_INLINE Ints lane_numbers() {
  Ints numbers;
  ROMO_UNROLL for (int i = 0; i < kFloats; ++i) numbers[i] = i;
  return numbers;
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

ROMO_INLINE Doubles widen(const double* from) { return load<Doubles>(from); }

// Up to a vector of floats, followed by zeros. Nothing past them is read.
ROMO_INLINE Floats load_first(const float* from, int count) {
#if ROMO_X86_BITS == 512
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif ROMO_X86_BITS == 256
  return _mm256_maskload_ps(from, (Longs)(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
  Floats v{};
  ROMO_UNROLL for (int i = 0; i < kFloats; ++i) {
    if (i < count) memcpy(reinterpret_cast<float*>(&v) + i, from + i, sizeof(float));
  }
  return v;
#endif
}

// The lanes moved up by one, with `first` in lane 0.
ROMO_INLINE Doubles shift_up(Doubles v, double first) {
#if ROMO_X86_BITS == 512
  return (Doubles)_mm512_alignr_epi64((Longs)v, (Longs)splat(first), 7);
#elif ROMO_X86_BITS == 256
  return _mm256_shuffle_pd(_mm256_insertf128_pd(splat(first), _mm256_castpd256_pd128(v), 1), v, 5);
#else
  Doubles shifted = splat(first);
  ROMO_UNROLL for (int i = 1; i < kDoubles; ++i) shifted[i] = v[i - 1];
  return shifted;
#endif
}

// The lanes of a, then b, with these numbers.
template <int... kLane, class Vector>
ROMO_INLINE Vector shuffle(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kLane...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){kLane...});
#endif
}

// Exchanges each run of kRun lanes with its neighbour.
template <int kRun, class Vector, int... kLane>
ROMO_INLINE Vector swapped(Vector v, std::integer_sequence<int, kLane...>) {
  return shuffle<(kLane ^ kRun)...>(v, v);
}

// The sum or the least of all lanes, in every lane.
template <bool kSum, class Vector, int kRun = kLanes<Vector> / 2>
ROMO_INLINE Vector fold(Vector v) {
  const Vector other = swapped<kRun>(v, std::make_integer_sequence<int, kLanes<Vector>>());
  v = kSum ? v + other : min(v, other);
  if constexpr (kRun > 1) return fold<kSum, Vector, kRun / 2>(v);
  return v;
}
template <class Vector>
ROMO_INLINE Scalar<Vector> sum(Vector v) {
  return fold<true>(v)[0];
}
template <class Vector>
ROMO_INLINE Scalar<Vector> smallest(Vector v) {
  return fold<false>(v)[0];
}

// Cuts a and b into runs of kRun lanes, and deals out their even runs, or their odd ones, in turn.
template <int kRun, bool kOdd, class Vector, int... kLane>
ROMO_INLINE Vector deal(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
  return shuffle<((kLane & ~kRun) + kOdd * kRun + (kLane & kRun ? kLanes<Vector> : 0))...>(a, b);
}

// Lane i is the sum of vectors[i], of which there are as many as lanes. Every lane is summed in the
// same order. It overwrites the vectors.
template <int kRun = 1, class Vector>
ROMO_INLINE Vector sums(Vector* vectors) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes<Vector>>();
  ROMO_UNROLL for (int i = 0; i < kLanes<Vector> / kRun / 2; ++i) {
    const Vector a = vectors[2 * i], b = vectors[2 * i + 1];
    vectors[i] = deal<kRun, false>(a, b, kAll) + deal<kRun, true>(a, b, kAll);
  }
  if constexpr (2 * kRun < kLanes<Vector>) return sums<2 * kRun>(vectors);
  return vectors[0];
}

// Of as many vectors as lanes.
template <int kRun = 1, class Vector>
ROMO_INLINE void transpose(Vector* vectors) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes<Vector>>();
  ROMO_UNROLL for (int i = 0; i < kLanes<Vector>; ++i) {
    if (i & kRun) continue;
    const Vector a = vectors[i], b = vectors[i + kRun];
    vectors[i] = deal<kRun, false>(a, b, kAll), vectors[i + kRun] = deal<kRun, true>(a, b, kAll);
  }
  if constexpr (2 * kRun < kLanes<Vector>) transpose<2 * kRun>(vectors);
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

template <class Vector>
ROMO_INLINE uint32_t lanes_at_most(Vector v, Vector limit) {
#if ROMO_X86_BITS == 512
  if constexpr (kLanes<Vector> == kFloats) return _mm512_cmp_ps_mask(v, limit, _CMP_LE_OQ);
  if constexpr (kLanes<Vector> == kDoubles) return _mm512_cmp_pd_mask(v, limit, _CMP_LE_OQ);
#endif
  return lanes_set(v <= limit);
}
template <class Vector>
ROMO_INLINE uint32_t lanes_at_most(Vector v, Scalar<Vector> limit) {
  return lanes_at_most(v, splat(limit));
}

// One bit for each of kFloats bytes that is not zero.
ROMO_INLINE uint32_t nonzero_lanes(const uint8_t* bytes) {
#ifdef X86
  __m128i some{};
  memcpy(&some, bytes, kFloats);
  return _mm_movemask_epi8(_mm_cmpeq_epi8(some, __m128i{})) ^ 0xffff;
#else
  uint32_t bits = 0;
  ROMO_UNROLL for (int i = 0; i < kFloats; ++i) bits |= uint32_t{bytes[i] != 0} << i;
  return bits;
#endif
}

template <class Vector>
ROMO_INLINE uint32_t first_lanes(int64_t count) {
  return (1u << std::clamp<int64_t>(count, 0, kLanes<Vector>)) - 1;
}

#if ROMO_X86_BITS == 256
// For each set of a vector's kCount lanes, their 32-bit parts' positions, four bits to each.
template <int kCount>
struct PackingOrders {
  uint32_t of[1 << kCount] = {};
  constexpr PackingOrders() {
    for (int lanes = 0; lanes < 1 << kCount; ++lanes) {
      for (int part = 7; part >= 0; --part) {
        if (lanes >> (part * kCount / 8) & 1) of[lanes] = of[lanes] << 4 | part;
      }
    }
  }
};
#endif

// The chosen lanes, moved to the front.
template <class Vector>
ROMO_INLINE Vector packed(Vector v, uint32_t lanes) {
#if ROMO_X86_BITS == 512
  return (Vector)(kLanes<Vector> == kFloats
                      ? _mm512_mask_compress_epi32((Longs)v, lanes, (Longs)v)
                      : _mm512_mask_compress_epi64((Longs)v, lanes, (Longs)v));
#elif ROMO_X86_BITS == 256
  static constexpr PackingOrders<kLanes<Vector>> kOrders;
  const Words order = (Words{} + kOrders.of[lanes]) >> Words{0, 4, 8, 12, 16, 20, 24, 28};
  return (Vector)_mm256_permutevar8x32_epi32((Longs)v, (Longs)order);
#else
  Scalar<Vector> front[kLanes<Vector>] = {};
  ROMO_UNROLL for (int i = 0, count = 0; i < kLanes<Vector>; count += lanes >> i++ & 1) {
    front[count] = v[i];
  }
  return load<Vector>(front);
#endif
}

// Reads and writes the columns that one vector, of Floats or Doubles, covers in a row.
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
  ROMO_INLINE Doubles read(const double* row) const {
    if (kWhole) return load<Doubles>(row + first);
    return (Doubles)load_first(reinterpret_cast<const float*>(row + first), 2 * count);
  }
  template <class T>
  ROMO_INLINE void write(T* row, Vector v) const {
#if ROMO_X86_BITS == 512
    if constexpr (!kWhole && sizeof(T) < sizeof(Scalar<Vector>)) {
      return _mm256_mask_storeu_ps(row + first, (1u << count) - 1, _mm512_cvtpd_ps(v));
    } else if constexpr (!kWhole) {
      return _mm512_mask_storeu_ps(row + first, (1u << count * sizeof(T) / 4) - 1, (Floats)v);
    }
#endif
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
