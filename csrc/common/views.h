// The plain data that passes between the bindings and the kernels. Nothing here owns memory.
#pragma once

#include <cstdint>

// For arithmetic that the CPU and CUDA kernels share. It is always inlined, so it is compiled for
// the instruction set of its caller.
#ifdef __CUDACC__
#define ROMO_SHARED __host__ __device__ __forceinline__
#else
#define ROMO_SHARED inline __attribute__((always_inline))
#endif

namespace romo {

using std::int64_t;

enum class Similarity { kRbf, kInner, kCosine };
enum class Normalization { kAffine, kL1, kSum };

// Contiguous rows of float32 or of float64.
struct Rows {
  const void* data;
  int64_t rows, width;
  bool doubles;

  ROMO_SHARED int64_t row_bytes() const { return width * (doubles ? 8 : 4); }
  template <class T>
  ROMO_SHARED const T* row(int64_t i) const {
    return reinterpret_cast<const T*>(static_cast<const char*>(data) + i * row_bytes());
  }
  ROMO_SHARED Rows slice(int64_t first, int64_t count) const {
    return {row<char>(first), count, width, doubles};
  }
};

// Contiguous rows of float32.
struct Matrix {
  const float* data;
  int64_t rows, width;

  ROMO_SHARED const float* row(int64_t i) const { return data + i * width; }
  ROMO_SHARED Rows as_rows() const { return {data, rows, width, false}; }
};

struct RidgeProblem {
  Matrix queries, pool;
  const float* labels;  // one per pool row; null when only the weights are wanted
  const int64_t* ids;   // queries x k
  int64_t k;
  double ridge;
  Normalization normalization;
  double* saved;  // ridge_saved_size() values: written by the forward pass, read by the backward
};

// The aggregation's results, or the gradients with respect to them. Absent ones are null.
struct RidgeOutputs {
  float* weights;  // queries x k
  float* x;        // queries x width
  float* y;        // queries
};

// Null where no gradient is wanted. `pool` and `labels` arrive zeroed.
struct RidgeGradients {
  float* queries;
  float* pool;
  float* labels;
};

}  // namespace romo
