// The host's side of every CUDA file: a checked launch, and the form of an entry point.
//
// An entry point is plain C, called by romo_fast/retrieval/cuda_library.py on the tensors' device.
// It takes one struct whose fields each fill 8 bytes, and returns null or an error message. Outside
// device.cu, none allocates or waits.
//
// The kernels use only what tests/cuda/shim/cuda_runtime.h can also run on a CPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "common/arithmetic.h"

#define ROMO_ENTRY(name, function)                                            \
  extern "C" __attribute__((visibility("default"))) const char* name(         \
      const void* arguments, int64_t bytes, cudaStream_t stream) {            \
    return romo::cuda::enter(romo::cuda::function, arguments, bytes, stream); \
  }

namespace romo::cuda {

constexpr int kMaxThreads = 1024;
constexpr int64_t kSharedBytes = 63 << 10;  // what a block can have on sm_75, less its variables

ROMO_SHARED int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The least power of two that is at least `wanted`, within these limits.
inline int power_of_two(int64_t wanted, int least, int most) {
  while (least < wanted && least < most) least *= 2;
  return least;
}

inline const char* message(cudaError_t status) {
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

template <class Arguments>
const char* enter(const char* (*function)(const Arguments&, cudaStream_t), const void* arguments,
                  int64_t bytes, cudaStream_t stream) {
  if (bytes != sizeof(Arguments)) return "the library was built from another version of romo_fast";
  return function(*static_cast<const Arguments*>(arguments), stream);
}

struct Grid {
  int64_t blocks, threads, shared_bytes;
};

template <class... Arguments>
const char* launch(void (*kernel)(Arguments...), Grid grid, cudaStream_t stream,
                   Arguments... arguments) {
  if (grid.blocks == 0) return nullptr;
  if (grid.blocks > INT32_MAX) return "the batch is too large for one launch";
  if (grid.shared_bytes > 47 << 10) {  // a kernel must ask for more than 48 KiB
    const auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
    if (auto error = message(cudaFuncSetAttribute(kernel, limit, kSharedBytes))) return error;
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(static_cast<unsigned>(grid.threads));
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  return message(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace romo::cuda
