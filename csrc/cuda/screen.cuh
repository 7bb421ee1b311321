// Multiplies the queries' codes with the pool's, and keeps two floors for each *group* of rows.
//
// The pool is cut into strips of 32 rows, which are dealt in turn to some *slices*. A warp takes
// one slice for 8 or 32 queries. Its lanes each see every eighth row of the slice, which is a
// group, and keep the group's two lowest floors in registers. The lowest carries its row's number
// within the group in its last bits. So there is no threshold to share and no list to overflow:
// where the second floor matters too, the whole group is ranked.
#pragma once

#include "cuda/coding.cuh"

namespace romo::cuda {
namespace {

constexpr int kStripRows = 2 * kTileRows;
constexpr int kScreenWarps = 4, kMaxParts = 8;

struct Pool {
  Rows rows;
  Frame frame;
  Tiles tiles;
  const double* inverse_lengths;  // under cosine
  const int64_t* ids;             // ascending
  double error;                   // the largest Code::error of any row
  double sigma;
};

struct alignas(8) Floors {
  float lowest, second;
};

struct Groups {
  int count, members;
  uint32_t member_mask;

  Groups(int64_t rows, int64_t slices)
      : count(8 * slices),
        members(slices ? 4 * ceil_div(rows, kStripRows * slices) : 0),
        member_mask(power_of_two(members, 1, 1 << 30) - 1) {}

  __device__ int row(int group, int member) const {
    return member / 4 * 4 * count + group / 8 * kStripRows + member % 4 * 8 + group % 8;
  }

  __device__ float marked(float floor, int member) const {
    return bit_cast<float>((bit_cast<uint32_t>(floor) & ~member_mask) | member);
  }
  __device__ int member(float marked) const { return bit_cast<uint32_t>(marked) & member_mask; }

  // No floor up to this level is marked above the result.
  __device__ float marked_ceiling(float level) const {
    return level + 0x1p-22f * (member_mask + 1) * fabsf(level) + kUnderflow;
  }
};

struct Screening {
  Tiles pool, queries;
  int rows, batch;
  const uint8_t* allowed;  // or null
  float error;
  Groups groups;
  int parts;       // 1; or all of a block's warps, which then share the columns of one slice
  Floors* floors;  // queries x groups
};

// Adds the products of a strip with 8 kOctets queries, over this warp's share of the columns.
template <int kPlanes, int kOctets>
__device__ void multiply_strip(const Screening& job, int strip, int first_query,
                               int32_t (&dots)[kOctets][2][4]) {
  const int64_t stride = job.pool.shares_per_tile_row();
  const TileShare* const of_rows = job.pool.shares + 2 * strip * stride + lane();
  const TileShare* const of_queries =
      job.queries.shares + first_query / kTileRows * stride + lane();
  const int steps = job.pool.steps;
#pragma unroll(kOctets == 1 ? 4 : 2)
  for (int step = warp() & (job.parts - 1); step < steps; step += job.parts) {
    TileShare rows[2][kPlanes], queries[(kOctets + 1) / 2][kPlanes];
#pragma unroll
    for (int i = 0; i < 2 * kPlanes; ++i) {
      const int tile = i / kPlanes, plane = i % kPlanes;
      const int64_t at = tile * stride + (step * kPlanes + plane) * kWarp;
      rows[tile][plane] = of_rows[at];
      if (2 * tile < kOctets) queries[tile][plane] = of_queries[at];
    }
#pragma unroll
    for (int i = 0; i < 2 * kOctets; ++i) {
      multiply(rows[i % 2], queries[i / 4], i / 2 % 2, dots[i / 2][i % 2]);
    }
  }
}

// Leaves the sum of all the warps' products with the first warp.
template <int kOctets>
__device__ void add_parts(int32_t (&dots)[kOctets][2][4]) {
  uint32_t* const of_lane = shared_memory<uint32_t>() + lane();
#pragma unroll
  for (int i = 0; i < 8 * kOctets; ++i) {
    of_lane[(warp() * 8 * kOctets + i) * kWarp] = dots[i / 8][i / 4 % 2][i % 4];
  }
  __syncthreads();
  for (int part = 1; warp() == 0 && part < warps(); ++part) {
#pragma unroll
    for (int i = 0; i < 8 * kOctets; ++i) {
      dots[i / 8][i / 4 % 2][i % 4] += of_lane[(part * 8 * kOctets + i) * kWarp];
    }
  }
  __syncthreads();
}

// Cosine is screened as a distance.
template <Similarity kSimilarity, int kPlanes, int kOctets>
__global__ void __launch_bounds__(kMaxParts* kWarp, 1) screen(const Screening job) {
  constexpr float kAbsent = 1e37f;  // as a row's base, it gives a floor that is high but finite
  const Groups groups = job.groups;
  const int task = job.parts > 1 ? blockIdx.x : blockIdx.x * warps() + warp();
  const int teams = ceil_div(job.batch, 8 * kOctets), slices = groups.count / 8;
  const int slice = task / teams, first_query = task % teams * 8 * kOctets;
  if (slice >= slices) return;
  const int group = 8 * slice + lane() / 4;
  const auto query = [&](int q) { return first_query + q / 2 * 8 + lane() % 4 * 2 + q % 2; };

  Screen screens[2 * kOctets];
  Floors floors[2 * kOctets];
#pragma unroll
  for (int q = 0; q < 2 * kOctets; ++q) {
    screens[q] = {kSimilarity, job.queries.codes[min(query(q), job.batch - 1)], job.error};
    floors[q] = {INFINITY, INFINITY};
  }

  for (int strip = slice, first = 0; strip * kStripRows < job.rows; strip += slices, first += 4) {
    float steps[4], bases[4];
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      const int row = strip * kStripRows + 8 * m + lane() / 4, near = min(row, job.rows - 1);
      const bool present = row == near && (!job.allowed || job.allowed[near]);
      const Code code = job.pool.codes[near];
      steps[m] = code.step;
      bases[m] =
          present ? row_base(kSimilarity, code.step, code.squared_length, job.error) : kAbsent;
    }
    int32_t dots[kOctets][2][4] = {};
    multiply_strip<kPlanes>(job, strip, first_query, dots);
    if (job.parts > 1) add_parts(dots);
    if (job.parts > 1 && warp() > 0) continue;
#pragma unroll
    for (int i = 0; i < 8 * kOctets; ++i) {
      const int q = i / 4, m = i % 4;
      const float dot = dots[q / 2][m / 2][m % 2 * 2 + q % 2];
      const float floor = groups.marked(screens[q].floor(dot, steps[m], bases[m]), first + m);
      floors[q] = {fminf(floors[q].lowest, floor),
                   fminf(floors[q].second, fmaxf(floors[q].lowest, floor))};
    }
  }

  if (job.parts > 1 && warp() > 0) return;
#pragma unroll
  for (int q = 0; q < 2 * kOctets; ++q) {
    if (query(q) < job.batch) job.floors[int64_t{query(q)} * groups.count + group] = floors[q];
  }
}

template <Similarity kSimilarity>
const char* screen_as(const Screening& job, cudaStream_t stream) {
  const bool few = job.batch <= 8;
  const auto kernel = job.pool.planes == 1
                          ? (few ? screen<kSimilarity, 1, 1> : screen<kSimilarity, 1, 4>)
                          : (few ? screen<kSimilarity, 2, 1> : screen<kSimilarity, 2, 4>);
  const int64_t queries = few ? 8 : 32;
  const int64_t tasks = ceil_div(job.batch, queries) * job.groups.count / 8;
  const Grid split{tasks, job.parts * kWarp, job.parts * queries * kStripRows * 4};
  const Grid whole{ceil_div(tasks, kScreenWarps), kScreenWarps * kWarp, 0};
  return launch(kernel, job.parts > 1 ? split : whole, stream, job);
}

}  // namespace
}  // namespace romo::cuda
