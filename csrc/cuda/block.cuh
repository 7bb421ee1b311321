// How the threads of a block work together. Its size is a power of two, and at least a warp.
#pragma once

#include "cuda/launch.cuh"

namespace romo::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int lane() { return threadIdx.x % kWarp; }
__device__ inline int warp() { return threadIdx.x / kWarp; }
__device__ inline int warps() { return blockDim.x / kWarp; }

// The launch's Grid::shared_bytes.
template <class T>
__device__ T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ double memory[];
  return reinterpret_cast<T*>(memory);
#else
  return static_cast<T*>(shim::shared_memory());
#endif
}

// Calls body(0), ..., body(count - 1), shared among the block's threads.
template <int kUnrolled = 1, class Body>
__device__ void share(int count, Body body) {
#pragma unroll kUnrolled
  for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
}

// Some adjacent lanes, a power of two, that work on one row.
struct Team {
  int size;

  __device__ int member() const { return threadIdx.x & (size - 1); }

  // Whole warps call this. Every member gets the same result.
  template <class T, class Join>
  __device__ T join(T value, Join join) const {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      value = join(value, __shfl_xor_sync(kAllLanes, value, gap));
    }
    return value;
  }
  template <class T>
  __device__ T sum(T value) const {
    return join(value, [](T a, T b) { return a + b; });
  }

  // Folds add(column, total) over the columns. The order depends on the team's size alone.
  template <class Add>
  __device__ double fold(int columns, Add add) const {
    double total = 0;
#pragma unroll 8
    for (int c = member(); c < columns; c += size) total = add(c, total);
    return sum(total);
  }

  // Shares begin, ..., end - 1 among the block's teams. Whole warps call body(i), so some of its
  // calls are past the end.
  template <class Body>
  __device__ void share(int begin, int end, Body body) const {
    const int shift = __ffs(size) - 1, own = lane() >> shift;
    for (int i = begin + (warp() * kWarp >> shift); i < end; i += blockDim.x >> shift)
      body(i + own);
  }
};

// A team whose members each read about 8 columns.
inline Team team_for(int64_t width) { return {power_of_two(ceil_div(width, 8), 1, kWarp)}; }

// Joins a value from every thread, for every thread.
template <class T, class Join>
__device__ T join_block(T value, Join join) {
  __shared__ T of_warps[kWarp];
  value = Team{kWarp}.join(value, join);
  if (warps() == 1) return value;
  __syncthreads();
  if (lane() == 0) of_warps[warp()] = value;
  __syncthreads();
  return Team{warps()}.join(of_warps[lane() & (warps() - 1)], join);
}

template <class T>
__device__ T sum_block(T value) {
  return join_block(value, [](T a, T b) { return a + b; });
}

}  // namespace romo::cuda
