// The lowest k of the ranks (common/ranking.h) that a block's threads come across.
#pragma once

#include "common/ranking.h"
#include "cuda/block.cuh"

namespace romo::cuda {

// A float's or a double's bits, as an unsigned number in the same order.
template <class Bits, class Real>
__device__ Bits ordered(Real value) {
  constexpr Bits kSign = ~(~Bits{} >> 1);
  const Bits bits = bit_cast<Bits>(value);
  return bits & kSign ? ~bits : bits | kSign;
}

// A value that at least k threads' own do not exceed, and few more. It is found bit by bit.
template <class Bits>
__device__ Bits cut_for(Bits own, int k) {
  Bits cut = ~Bits{};
  for (Bits bit = ~(cut >> 1); bit; bit >>= 1) {
    const int count = __syncthreads_count(own <= (cut ^ bit));
    if (count < k) continue;
    cut ^= bit;
    if (count <= k + k / 8 + 4) break;
  }
  return cut;
}

// Threads offer ranks freely. Everything else is called by the whole block.
class BestK {
 public:
  // `ranks` holds `capacity` values, which is at least 2 k. A barrier must follow.
  __device__ BestK(double* ranks, int k, int capacity) : ranks(ranks), k(k), capacity_(capacity) {
    if (threadIdx.x == 0) count() = 0;
  }

  // How many ranks may be offered before the next collect().
  __device__ int room() const { return capacity_ - held_; }

  __device__ void offer(double rank) const {
    if (rank < worst) ranks[atomicAdd(&count(), 1)] = rank;
  }

  // Takes in what was offered. If it is to `settle`, or is half full, it keeps the lowest k,
  // sorted.
  __device__ void collect(bool settle) {
    recount();
    if (!settle && held_ <= capacity_ / 2) return;
    if (held_ > 2 * k + kWarp && k <= blockDim.x) thin();
    held_ <= blockDim.x ? sort_by_counting() : sort_by_network();
    if (held_ >= k) held_ = k, worst = ranks[k - 1];
    if (threadIdx.x == 0) count() = held_;
    __syncthreads();
  }

  double* const ranks;
  const int k;
  double worst = kNoRank;  // the k-th, when they were last sorted

 private:
  static __device__ int& count() {
    __shared__ int value;
    return value;
  }

  __device__ void recount() {
    __syncthreads();
    held_ = count();
    __syncthreads();
  }

  // Drops the ranks above the k-th lowest of the threads' own lowest.
  __device__ void thin() {
    double lowest = kNoRank;
    share(held_, [&](int i) { lowest = fmin(lowest, ranks[i]); });
    if (threadIdx.x == 0) count() = 0;
    const uint64_t cut = cut_for(ordered<uint64_t>(lowest), k);
    for (int first = 0; first < held_; first += blockDim.x) {
      const bool has_one = first + threadIdx.x < held_;
      const double rank = has_one ? ranks[first + threadIdx.x] : 0;
      __syncthreads();
      if (has_one && ordered<uint64_t>(rank) <= cut) ranks[atomicAdd(&count(), 1)] = rank;
    }
    recount();
  }

  __device__ void sort_by_counting() const {
    const bool has_one = threadIdx.x < held_;
    const double rank = has_one ? ranks[threadIdx.x] : 0;
    int below = 0;
#pragma unroll 4
    for (int i = 0; i < (has_one ? held_ : 0); ++i) below += ranks[i] < rank;
    __syncthreads();
    if (has_one) ranks[below] = rank;
    __syncthreads();
  }

  // Bitonic, in the form whose comparisons all point one way, which needs no padding.
  __device__ void sort_by_network() const {
    for (int size = 2; size / 2 < held_; size *= 2) {
      for (int gap = size / 2, flip = size - 1; gap > 0; flip = gap /= 2) {
        for (int i = threadIdx.x; i < held_; i += blockDim.x) {
          const int j = i ^ flip;
          if (j < i || j >= held_) continue;
          const double a = ranks[i], b = ranks[j];
          if (b < a) ranks[i] = b, ranks[j] = a;
        }
        __syncthreads();
      }
    }
  }

  const int capacity_;
  int held_ = 0;
};

}  // namespace romo::cuda
