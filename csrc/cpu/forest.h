// Sends rows down regression trees. The nodes may come from a damaged file, so each step is
// checked.
#pragma once

#include "cpu/learner_problems.h"

namespace romo::cpu {
namespace {

// Several rows descend together, so that one's wait for its node hides the others'.
void descend(const ForestProblem& p, int64_t tree, int64_t first, int64_t end) {
  constexpr int kTogether = 8;
  for (; first < end; first += kTogether) {
    int64_t at[kTogether];
    const int64_t count = end - first < kTogether ? end - first : kTogether;
    for (int64_t i = 0; i < count; ++i) at[i] = p.roots[tree];
    for (bool moved = true; moved;) {
      moved = false;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t node = at[i];
        if (node < 0 || node >= p.nodes) throw std::invalid_argument("a tree is damaged");
        const int64_t feature = p.features[node];
        if (feature < 0) continue;
        if (feature >= p.width || p.next[node] <= node) {
          throw std::invalid_argument("a tree is damaged");
        }
        at[i] = int64_t{p.next[node]} + (p.rows[(first + i) * p.width + feature] > p.values[node]);
        moved = true;
      }
    }
    for (int64_t i = 0; i < count; ++i)
      p.predictions[(first + i) * p.trees + tree] = p.values[at[i]];
  }
}

void forest_predict(const ForestProblem& p) {
  constexpr double kCyclesPerTree = 100;
  run_ranges(p.count, kCyclesPerTree * p.trees, [&](int64_t begin, int64_t end) {
    for (int64_t tree = 0; tree < p.trees; ++tree) descend(p, tree, begin, end);
  });
}

}  // namespace
}  // namespace romo::cpu
