// Codes rows or queries, one to a block. See common/sketch.h.
#pragma once

#include "cuda/tiles.cuh"

namespace romo::cuda {
namespace {

struct Frame {
  Framing framing;
  const double* centre;
};

struct Coding {
  Frame frame;
  Rows rows;
  int64_t first;  // the place that the first row takes in what follows
  Tiles tiles;
  double* inverse_lengths;  // or null
  Levels* levels;           // for queries, and null for a pool
};

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 1) code_rows(const Coding job) {
  const auto& [framing, centre] = job.frame;
  const int64_t place = job.first + blockIdx.x;
  const int width = job.rows.width, planes = job.tiles.planes;
  const T* const row = job.rows.row<T>(blockIdx.x);

  double inverse = 0, with_centre = 0;
  if (framing.similarity != Similarity::kRbf) {
    double squared = 0;
    share<4>(width, [&](int c) {
      const double x = row[c];
      squared = fma(x, x, squared), with_centre = fma(x, centre[c], with_centre);
    });
    inverse = inverse_length(sum_block(squared));
    if (framing.similarity == Similarity::kInner) with_centre = sum_block(with_centre);
  }
  const Placement placement = job.levels ? framing.of_query(inverse) : framing.of_row(inverse);
  const auto framed = [&](int c) -> float { return placement(double{row[c]}, centre[c]); };

  float squares = 0, largest = 0;
  share<4>(width, [&](int c) {
    const float x = framed(c);
    squares += x * x, largest = fmaxf(largest, fabsf(x));
  });
  squares = sum_block(squares);
  largest = join_block(largest, [](float a, float b) { return fmaxf(a, b); });
  const bool known = squares < kFarOut;
  const float step =
      known ? code_step(largest, squares, width, planes == 1 ? 127 : 257 * 127, 0) : 1;

  float missed = 0;
  int32_t length = 0;
  for (int first = 4 * threadIdx.x; first < job.tiles.steps * kTileColumns;
       first += 4 * blockDim.x) {
    uint32_t high = 0, low = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float steps = known && first + i < width ? framed(first + i) * (1 / step) : 0;
      const float whole = rintf(steps);
      const int32_t code = whole;
      missed += (steps - whole) * (steps - whole), length += code * code;
      low |= (code & 255u) << 8 * i, high |= ((code + 128) >> 8 & 255u) << 8 * i;
    }
    job.tiles.word(place, first, planes - 1) = low;
    if (planes == 2) job.tiles.word(place, first, 0) = high;
  }
  missed = sum_block(missed), length = sum_block(length);

  if (threadIdx.x > 0) return;
  job.tiles.codes[place] = known ? Code::of(step, length, missed, width) : Code::unknown();
  if (job.inverse_lengths) job.inverse_lengths[place] = inverse;
  if (job.levels) job.levels[place] = framing.levels(width, inverse, with_centre);
}

inline const char* code(const Coding& job, cudaStream_t stream) {
  const Grid grid{job.rows.rows, power_of_two(job.rows.width / 4, kWarp, kMaxThreads), 0};
  return launch(job.rows.doubles ? code_rows<double> : code_rows<float>, grid, stream, job);
}

}  // namespace
}  // namespace romo::cuda
