// Codes (common/sketch.h) as the integer tensor cores read them.
//
// A *tile* is 16 rows by 32 columns of bytes, of which each lane of a warp holds 16. Lane 4 g + t
// has four columns from 4 t of rows g and g + 8, and then the same 16 columns on. Tiles are stored
// that way, so a warp loads one straight into its registers. Where bytes are too coarse, a code is
// 256 times a high *plane* plus a low one, and the two planes' tiles alternate.
#pragma once

#include "common/sketch.h"
#include "cuda/block.cuh"

namespace romo::cuda {

constexpr int kTileRows = 16, kTileColumns = 32;

struct alignas(16) TileShare {
  uint32_t words[4];
};

struct Tiles {
  TileShare* shares;
  Code* codes;  // one per row
  int64_t planes;
  int64_t steps;  // the tiles, per plane, that span the columns

  ROMO_SHARED int64_t shares_per_tile_row() const { return steps * planes * kWarp; }

  // The word that holds four columns of a row.
  __device__ uint32_t& word(int64_t row, int column, int plane) const {
    const int64_t tile = (row / kTileRows * steps + column / kTileColumns) * planes + plane;
    TileShare& share = shares[tile * kWarp + row % 8 * 4 + column % 16 / 4];
    return share.words[row / 8 % 2 + column / 16 % 2 * 2];
  }
};

// Adds the products of a tile's rows with the first or the second 8 of another's. Lane 4 g + t gets
// row g's with the other's 2 t and 2 t + 1, and then row g + 8's. The sums wrap around.
__device__ inline void multiply(const TileShare& rows, const TileShare& others, int half,
                                int32_t (&sums)[4]) {
  const uint32_t *a = rows.words, b[] = {others.words[half], others.words[half + 2]};
#ifndef __CUDACC__
  shim::mma_m16n8k32(a, b, sums);
#elif __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
                 : "r"(a[i]), "r"(b[i / 2]));
  }
#endif
}

// The same for whole codes. Their product fits an int32, even where its terms do not.
template <int kPlanes>
__device__ void multiply(const TileShare (&rows)[kPlanes], const TileShare (&others)[kPlanes],
                         int half, int32_t (&sums)[4]) {
  if constexpr (kPlanes == 2) {
    int32_t high[4] = {};
    multiply(rows[0], others[0], half, high);
#pragma unroll
    for (int32_t& sum : high) sum *= 256;
    multiply(rows[0], others[1], half, high);
    multiply(rows[1], others[0], half, high);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += static_cast<uint32_t>(high[i]) * 256;
  }
  multiply(rows[kPlanes - 1], others[kPlanes - 1], half, sums);
}

}  // namespace romo::cuda
