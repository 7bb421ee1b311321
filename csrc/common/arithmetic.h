// Small operations on a number, or on every lane of a vector, for the CPU and CUDA alike.
#pragma once

#include <cmath>
#include <cstring>

#include "common/views.h"

namespace romo {

template <class To, class From>
ROMO_SHARED To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class Real>
ROMO_SHARED Real absolute(Real x) {
  return x < 0 ? -x : x;
}

// `b` where `a` is NaN.
template <class Real>
ROMO_SHARED Real larger(Real a, Real b) {
  return a > b ? a : b;
}

ROMO_SHARED double square_root(double x) { return sqrt(x); }

// On a GPU it is one instruction, which is off by up to 2^-23 and takes subnormals for 0.
ROMO_SHARED float square_root(float x) {
#ifdef __CUDA_ARCH__
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return sqrtf(x);
#endif
}

template <class Vector>
ROMO_SHARED Vector square_root(Vector v) {
  for (unsigned i = 0; i < sizeof v / sizeof v[0]; ++i) v[i] = square_root(v[i]);
  return v;
}

// 1 / length, and 0 for a zero vector, whose cosine is then 0.
ROMO_SHARED double inverse_length(double squared) { return squared > 0 ? 1 / sqrt(squared) : 0; }

}  // namespace romo
