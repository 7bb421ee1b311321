// Decides, from a sample, how many principal axes are worth scanning in place of every column.
#pragma once

#include "cpu/axes.h"
#include "cpu/frame.h"

namespace romo::cpu {
namespace {

// A row that was tried as a query, and the level of its k-th neighbour.
struct Probe {
  Query query;
  float level;
};

constexpr int64_t kFewestColumns = 48, kFewestRows = 2048;  // below which the scan is cheap anyway
constexpr int64_t kFirstAxes = 16, kMostAxes = 128;         // more would take too long to project
constexpr int64_t kSampleRows = 1024;                       // eight for each axis
constexpr double kWorthwhile = 0.75;  // of the whole scan's time: the estimate is a little hopeful

// For 4, 8, 12 ... axes: the share of the sample that they cannot rule out for a typical probe.
inline std::vector<double> surviving_shares(const Padded& axes, const Padded& sample,
                                            const Frame& frame, const std::vector<Probe>& probes,
                                            bool inner) {
  const Padded queries(round_up(probes.size(), 4), frame.width), lengths(1, sample.rows);
  for (size_t p = 0; p < probes.size(); ++p) frame.place_query(probes[p].query, queries[p]);
  for (int64_t r = 0; r < sample.rows; ++r) lengths[0][r] = dot(sample[r], sample[r], frame.stride);
  const Padded of_rows = multiply(axes, sample), of_queries = multiply(queries, axes);
  std::vector<double> shares(axes.rows / 4);
  for (size_t p = 0; p < probes.size(); ++p) {
    for (int64_t r = 0; r < sample.rows; r += kFloats) {
      Floats total{}, row_left = load<Floats>(lengths[0] + r);
      float query_left = 1;
      for (int64_t a = 0; a < axes.rows; ++a) {
        const Floats x = load<Floats>(of_rows[a] + r);
        const float q = of_queries[p][a];
        total += inner ? x * q : (x - q) * (x - q);
        row_left -= x * x, query_left -= q * q;
        if (a % 4 != 3) continue;
        const Floats root = square_root(inner ? max(row_left * query_left, Floats{}) : total);
        const uint32_t surviving = lanes_at_most(inner ? -total - root : root, probes[p].level);
        shares[a / 4] += __builtin_popcount(surviving) / (1.0 * probes.size() * sample.rows);
      }
    }
  }
  return shares;
}

inline double squares_of(const Padded& values) {
  return dot(values[0], values[0], values.rows * values.stride);
}

// The axes that would be quickest, or none if they do not beat `whole_cycles` by enough.
// cycles(columns, rows left to rank) is a query's cost.
template <class Cycles>
Padded choose_prefix(const Pool& pool, const Frame& frame, const std::vector<Probe>& probes,
                     double whole_cycles, Cycles cycles) {
  const int64_t rows = pool.rows.rows, width = frame.width;
  if (width < kFewestColumns || rows < kFewestRows) return {};
  const Padded sample(std::min(kSampleRows, rows / 8 / kFloats * kFloats), width);
  for (int64_t i = 0; i < sample.rows; ++i) {
    frame.place_row(sampled_row(i, sample.rows, rows), sample[i]);
  }
  // The first few axes show whether the spectrum is too flat to go on, or already exhausted.
  Padded axes = principal_axes(sample, kFirstAxes);
  const double explained = squares_of(multiply(axes, sample)) / squares_of(sample);
  if (!(explained > std::max(0.2, 2.0 * kFirstAxes / width))) return {};
  const int64_t most = std::min({kMostAxes, width / 3, rows / 32}) / 4 * 4;
  if (explained < 0.99 && most > kFirstAxes) axes = principal_axes(sample, most);

  const bool inner = pool.similarity == Similarity::kInner;
  const std::vector<double> shares = surviving_shares(axes, sample, frame, probes, inner);
  double least = kWorthwhile * whole_cycles;
  int64_t best = 0;
  for (int64_t count = 4; count <= axes.rows; count += 4) {
    const double cost = cycles(count + inner, shares[count / 4 - 1] * rows);
    if (cost < least) least = cost, best = count;
  }
  return best ? leading_axes(axes, best) : Padded();
}

}  // namespace
}  // namespace romo::cpu
