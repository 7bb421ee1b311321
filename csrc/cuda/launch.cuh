// What every CUDA file needs: the warp, a checked launch, and the form of an entry point.
//
// The entry points are plain C, called by romo_fast/retrieval/cuda_library.py. Their arguments are
// pointers, int64_t or double, and the last is the stream. They allocate nothing, never wait, and
// return null or an error message. The caller makes the tensors' device the current one.
//
// The kernels use only what tests/cuda/shim/cuda_runtime.h can also run on a CPU.
#pragma once

#include <cuda_runtime.h>

#include "common/views.h"

#define ROMO_ENTRY extern "C" __attribute__((visibility("default"))) const char*

namespace romo::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int lane() { return threadIdx.x % kWarp; }
__device__ inline int warp() { return threadIdx.x / kWarp; }
__device__ inline int warps() { return blockDim.x / kWarp; }

// Folds add(column, total) over the columns, by a whole warp. The order of the sum depends on the
// width alone, and every lane gets the same result.
template <class Add>
__device__ double warp_sum(int64_t width, Add add) {
  double total = 0;
  for (int64_t c = lane(); c < width; c += kWarp) total = add(c, total);
  for (int gap = kWarp / 2; gap > 0; gap /= 2) total += __shfl_xor_sync(kAllLanes, total, gap);
  return total;
}

template <class... Arguments>
const char* launch(void (*kernel)(Arguments...), int64_t blocks, int threads, cudaStream_t stream,
                   Arguments... arguments) {
  if (blocks == 0) return nullptr;
  if (blocks > INT32_MAX) return "the batch is too large for one launch";
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(threads);
  config.stream = stream;
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace romo::cuda
