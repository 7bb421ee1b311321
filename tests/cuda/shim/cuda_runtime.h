// Stands in for CUDA's header, so that a C++ compiler can build csrc/cuda and a CPU can run it.
//
// Blocks run one after another. Each CUDA thread is a fiber that runs until it meets its warp (a
// shuffle or a tensor core's product) or its block (a barrier). The schedule is as unfair as CUDA
// allows: a warp runs alone for as long as it can, and odd blocks run their threads in reverse, so
// that a missing barrier shows as a wrong answer. A meeting that some thread never comes to fails
// the launch. Shared memory starts as NaN, and a write past its end fails the launch too.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <numeric>

#define __global__
#define __device__
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(...)

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
inline dim3 threadIdx, blockIdx, blockDim;

using cudaStream_t = void*;
using cudaError_t = const char*;
constexpr cudaError_t cudaSuccess = nullptr;
inline const char* cudaGetErrorString(cudaError_t error) { return error; }

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

enum { cudaDevAttrMultiProcessorCount, cudaHostAllocMapped };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize };
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* count, int, int) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaHostAlloc(void** at, size_t n, int) { return *at = malloc(n), cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaFuncSetAttribute(auto, int, int) { return cudaSuccess; }

namespace shim {

constexpr unsigned kWarp = 32, kMaxThreads = 1024;

enum Meeting { kExit, kBarrier, kWarpBarrier, kShuffle };

struct Fiber {
  jmp_buf resume;
  Meeting meeting;
  unsigned source;  // the lane that a shuffle reads
  double given, received;
  bool started;
};

inline Fiber fibers[kMaxThreads];
inline char stacks[kMaxThreads][(32 << 10) + 64];  // an odd size spreads them over the cache
inline jmp_buf scheduler;
inline std::function<void()> kernel;
inline std::mutex one_launch;
inline double shared[(64 << 10) / sizeof(double)];  // as on sm_75

inline void* shared_memory() { return shared; }

// Switching is by _longjmp, since swapcontext makes a system call.
__attribute__((noinline)) inline double meet(Meeting meeting, double value, unsigned source = 0) {
  Fiber& self = fibers[threadIdx.x];
  self.meeting = meeting, self.given = value, self.source = source;
  if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
  return fibers[threadIdx.x].received;
}

inline void serve() {
  for (;; meet(kExit, 0)) kernel();
}

__attribute__((noinline)) inline void run_thread(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  if (fibers[thread].started) _longjmp(fibers[thread].resume, 1);
  fibers[thread].started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = sizeof stacks[thread];
  makecontext(&context, serve, 0);
  setcontext(&context);
}

inline unsigned in_turn(unsigned i, unsigned count) { return blockIdx.x % 2 ? count - 1 - i : i; }

inline bool agree(const Fiber* first, unsigned count) {
  return std::all_of(first, first + count, [&](auto& f) { return f.meeting == first->meeting; });
}

// Runs a warp to its next barrier, or its end.
inline bool run_warp(unsigned first) {
  for (Fiber* lanes = fibers + first;;) {
    for (unsigned i = 0; i < kWarp; ++i) run_thread(first + in_turn(i, kWarp));
    if (!agree(lanes, kWarp)) return false;
    if (lanes->meeting == kExit || lanes->meeting == kBarrier) return true;
    for (unsigned i = 0; i < kWarp; ++i) lanes[i].received = lanes[lanes[i].source % kWarp].given;
  }
}

inline bool run_block() {
  for (const unsigned threads = blockDim.x, warps = threads / kWarp;;) {
    for (unsigned i = 0; i < warps; ++i) {
      if (!run_warp(in_turn(i, warps) * kWarp)) return false;
    }
    if (!agree(fibers, threads)) return false;
    if (fibers->meeting == kExit) return true;
    const int votes = std::count_if(fibers, fibers + threads, [](auto& f) { return f.given != 0; });
    for (unsigned i = 0; i < threads; ++i) fibers[i].received = votes;
  }
}

// PTX's mma.sync.m16n8k32 on signed bytes, by the fragment layouts in its manual.
inline void mma_m16n8k32(const uint32_t* a, const uint32_t* b, int32_t* c) {
  static int8_t left[16][32], right[8][32];  // no other warp runs before this one's next barrier
  const unsigned group = threadIdx.x % kWarp / 4, member = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i) memcpy(&left[group + i % 2 * 8][4 * member + i / 2 * 16], a + i, 4);
  for (int i = 0; i < 2; ++i) memcpy(&right[group][4 * member + i * 16], b + i, 4);
  meet(kWarpBarrier, 0);
  for (int i = 0; i < 4; ++i) {
    const int8_t *row = left[group + i / 2 * 8], *column = right[2 * member + i % 2];
    c[i] = std::inner_product(row, row + 32, column, static_cast<uint32_t>(c[i]));
  }
  meet(kWarpBarrier, 0);
}

}  // namespace shim

// Whole warps only: the masks are taken to be full.
inline int __syncthreads_count(bool vote) { return shim::meet(shim::kBarrier, vote); }
inline int __syncthreads_or(bool vote) { return __syncthreads_count(vote) > 0; }
inline void __syncthreads() { __syncthreads_count(false); }
inline void __syncwarp() { shim::meet(shim::kWarpBarrier, 0); }
template <class T>
T __shfl_xor_sync(unsigned, T value, int gap) {
  return shim::meet(shim::kShuffle, value, threadIdx.x ^ gap);
}
inline auto atomicAdd(auto* total, int more) { return (*total += more) - more; }
inline auto __ldg(const auto* at) { return *at; }
inline int min(int a, int b) { return std::min(a, b); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }

template <class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments...),
                               Arguments... arguments) {
  const unsigned blocks = config->gridDim.x, threads = config->blockDim.x;
  if (blocks == 0 || threads == 0 || threads > shim::kMaxThreads || threads % shim::kWarp) {
    return "invalid configuration argument";
  }
  const std::lock_guard lock(shim::one_launch);
  shim::kernel = [&] { kernel(arguments...); };
  blockDim = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    unsigned char* const memory = static_cast<unsigned char*>(shim::shared_memory());
    const size_t bytes = config->dynamicSmemBytes, guard = 256;
    if (bytes + guard > sizeof shim::shared) return "too much shared memory";
    memset(memory, 0xff, bytes + guard);
    const bool finished = shim::run_block();
    if (std::count(memory + bytes, memory + bytes + guard, 0xff) < guard) {
      return "a write past the end of shared memory";
    }
    if (finished) continue;
    for (shim::Fiber& fiber : shim::fibers) fiber.started = false;
    return "the threads of a warp or block did not all reach the same shuffle or barrier";
  }
  return cudaSuccess;
}
