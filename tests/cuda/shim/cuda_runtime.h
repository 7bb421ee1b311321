// Stands in for CUDA's header, so that a C++ compiler can build csrc/cuda and a CPU can run it.
//
// Blocks run one after another. Each CUDA thread is a fiber that runs until it meets its warp (a
// shuffle or ballot) or its block (a barrier). The schedule is as unfair as CUDA allows: a warp
// runs alone for as long as it can, and odd blocks run their threads in reverse, so that a missing
// barrier shows as a wrong answer. A meeting that some thread never comes to fails the launch.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <mutex>

#define __global__
#define __device__
#define __shared__ static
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
  cudaStream_t stream;
};

namespace shim {

constexpr unsigned kWarp = 32, kMaxThreads = 1024;

enum Meeting { kExit, kBarrier, kBallot, kShuffle, kShuffleUp, kShuffleXor };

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
    unsigned votes = 0;
    for (unsigned i = 0; i < kWarp; ++i) votes |= unsigned{lanes[i].given != 0} << i;
    for (unsigned i = 0; i < kWarp; ++i) {
      lanes[i].received = lanes->meeting == kBallot ? votes : lanes[lanes[i].source % kWarp].given;
    }
  }
}

inline bool run_block() {
  for (const unsigned threads = blockDim.x, warps = threads / kWarp;;) {
    for (unsigned i = 0; i < warps; ++i) {
      if (!run_warp(in_turn(i, warps) * kWarp)) return false;
    }
    if (!agree(fibers, threads)) return false;
    if (fibers->meeting == kExit) return true;
    const bool any = std::any_of(fibers, fibers + threads, [](auto& f) { return f.given != 0; });
    for (unsigned i = 0; i < threads; ++i) fibers[i].received = any;
  }
}

}  // namespace shim

// Whole warps only: the masks are taken to be full.
inline int __syncthreads_or(int vote) { return shim::meet(shim::kBarrier, vote); }
inline void __syncthreads() { __syncthreads_or(0); }
inline unsigned __ballot_sync(unsigned, int vote) { return shim::meet(shim::kBallot, vote); }
inline double __shfl_sync(unsigned, double value, int lane) {
  return shim::meet(shim::kShuffle, value, lane);
}
inline double __shfl_up_sync(unsigned, double value, unsigned gap) {
  const unsigned lane = threadIdx.x % shim::kWarp;
  return shim::meet(shim::kShuffleUp, value, lane < gap ? lane : lane - gap);
}
inline double __shfl_xor_sync(unsigned, double value, int gap) {
  return shim::meet(shim::kShuffleXor, value, threadIdx.x ^ gap);
}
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
    if (shim::run_block()) continue;
    for (shim::Fiber& fiber : shim::fibers) fiber.started = false;
    return "the threads of a warp or block did not all reach the same shuffle or barrier";
  }
  return cudaSuccess;
}
