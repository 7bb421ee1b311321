// Checks the CPU kernels without Python, so that it can run under an emulator: search against a
// long double scan, and ridge aggregation against its own optimality and finite differences.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <set>
#include <utility>

#include "common/ridge_solve.h"
#include "cpu/kernels.h"

using namespace romo;
using Values = std::vector<float>;

namespace {

std::mt19937 engine(0);
int passed = 0, failed = 0;
std::set<std::string> layouts;

void expect(bool condition, const char* what, int64_t width) {
  ++(condition ? passed : failed);
  if (!condition) std::printf("failed: %s at width %ld\n", what, static_cast<long>(width));
}

// Gaussian, far from the origin, full of ties and zero rows, of every magnitude, or of low rank.
Values draw(int64_t count, int kind, int64_t width = 1) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) {
    const float x = std::normal_distribution<float>()(engine);
    values[i] = kind == 1                     ? 1e6f + x
                : kind == 2                   ? x > 1
                : kind == 3                   ? x * std::exp(9 * x)
                : kind == 4 && i % width >= 3 ? values[i - 3] + 0.001f * x
                                              : x;
  }
  return values;
}

long double key(const float* a, const float* b, int64_t width, Similarity similarity) {
  long double distance = 0, dot = 0, aa = 0, bb = 0;
  for (int64_t c = 0; c < width; ++c) {
    const long double x = a[c], y = b[c];
    distance += (x - y) * (x - y), dot += x * y, aa += x * x, bb += y * y;
  }
  if (similarity == Similarity::kRbf) return distance;
  return similarity == Similarity::kInner || dot == 0 ? -dot : -dot / std::sqrt(aa * bb);
}

void check_tracking(const cpu::Index& index, const cpu::Index& tracker, Values queries,
                    int64_t width, int64_t k) {
  const Rows moving{queries.data(), static_cast<int64_t>(queries.size()) / width, width, false};
  Values scores(moving.rows * k);
  std::vector<int64_t> scanned(scores.size()), tracked(scores.size());
  bool same = true;
  for (int step = 0; step < 20; ++step) {
    for (float& value : queries) value += std::normal_distribution<float>(0, 0.01f)(engine);
    index.search({moving, k}, {scores.data(), scanned.data(), nullptr});
    tracker.search({moving, k}, {scores.data(), tracked.data(), nullptr});
    same &= scanned == tracked;
  }
  expect(same, "tracking", width);
}

void check_search(const cpu::Kernels& kernels, int64_t rows, int64_t width, int64_t k, int kind,
                  Similarity similarity) {
  const int64_t count = 1 + engine() % 15;
  const Values pool = draw(rows * width, kind, width), queries = draw(count * width, kind, width);
  Values scores(count * k);
  std::vector<int64_t> ids(count * k);
  const auto index = kernels.build_index({pool.data(), rows, width, false}, similarity);
  layouts.insert(index->layout().substr(0, 15));
  // Every row, or every third, or every ninth.
  std::vector<uint8_t> allowed(rows);
  const int64_t gap = 9 * k > rows ? 1 : std::pow(3, engine() % 3);
  for (int64_t r = 0; r < rows; r += gap) allowed[r] = true;
  const cpu::Filter filter{gap > 1 ? allowed.data() : nullptr, nullptr, 0, (rows + gap - 1) / gap};
  index->search({{queries.data(), count, width, false}, k, 0, 0, filter},
                {scores.data(), ids.data(), nullptr});
  bool exact = true;
  for (int64_t q = 0; q < count; ++q) {
    std::vector<std::pair<long double, int64_t>> keys;
    for (int64_t r = 0; r < rows; r += gap) {
      keys.emplace_back(key(&queries[q * width], &pool[r * width], width, similarity), r);
    }
    auto best = keys;
    std::partial_sort(best.begin(), best.begin() + k, best.end());
    for (int64_t i = 0; i < k; ++i) {
      const int64_t id = ids[q * k + i];
      exact &= id % gap == 0;
      exact &=
          std::fabs(keys.at(id / gap).first - best[i].first) <= 1e-9 * std::fabs(best[i].first);
      if (kind == 2 && similarity != Similarity::kCosine) exact &= id == best[i].second;
    }
  }
  expect(exact, "search", width);
  if (const auto tracker = index->tracker()) check_tracking(*index, *tracker, queries, width, k);
}

void check_ridge(const cpu::Kernels& kernels, int64_t width, int64_t k, Normalization form) {
  const int64_t count = 11, rows = 40;
  Values queries = draw(count * width, 0), pool = draw(rows * width, 0), labels = draw(rows, 0);
  for (float& value : queries) value += 1;  // keeps sum(v) away from 0
  for (float& value : pool) value += 1;
  std::vector<int64_t> ids(count * k);
  for (int64_t i = 0; i < count * k; ++i) ids[i] = i % rows;
  std::vector<double> memory(ridge_saved_size(count, k) + 8);
  double* saved = memory.data() + (-reinterpret_cast<uintptr_t>(memory.data()) % 64) / 8;
  const RidgeProblem problem{{queries.data(), count, width},
                             {pool.data(), rows, width},
                             labels.data(),
                             ids.data(),
                             k,
                             0.5,
                             form,
                             saved};
  Values w(count * k), x(count * width), y(count), dx = draw(x.size(), 0), dy = draw(count, 0);
  const auto loss = [&] {
    kernels.ridge_forward(problem, {w.data(), x.data(), y.data()});
    return std::inner_product(x.begin(), x.end(), dx.begin(),
                              std::inner_product(y.begin(), y.end(), dy.begin(), 0.0));
  };
  loss();
  if (form == Normalization::kAffine) {  // at the optimum, Eq. 6 slopes equally along every weight
    std::vector<double> slopes;
    for (int64_t i = 0; i < k; ++i) {
      slopes.push_back(0.5 * w[i]);
      for (int64_t c = 0; c < width; ++c) slopes[i] += pool[i * width + c] * (x[c] - queries[c]);
    }
    const auto [low, high] = std::minmax_element(slopes.begin(), slopes.end());
    expect(*high - *low < 1e-5 * width, "ridge weights", width);
  }
  Values of[] = {Values(queries.size()), Values(pool.size()), Values(rows)};
  kernels.ridge_backward(problem, {nullptr, dx.data(), dy.data()},
                         {of[0].data(), of[1].data(), of[2].data()});
  Values* inputs[] = {&queries, &pool, &labels};
  for (int i = 0; i < 3; ++i) {
    const Values start = *inputs[i];
    const double squared = std::inner_product(of[i].begin(), of[i].end(), of[i].begin(), 0.0);
    const double step = 2e-3 / std::sqrt(squared);
    double difference = 0;
    for (const int side : {1, -1}) {
      for (size_t j = 0; j < start.size(); ++j) (*inputs[i])[j] = start[j] + side * step * of[i][j];
      difference += side * loss();
    }
    *inputs[i] = start;
    expect(std::fabs(difference / (2 * step * squared) - 1) < 0.01, "ridge gradient", width);
  }
}

}  // namespace

int main() {
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    std::printf("%s\n", kernels->name);
    for (const int64_t width : {1, 3, 13, 37, 130, 1100}) {
      for (int choice = 0; choice < 12; ++choice) {
        const int64_t rows = 31 + 9000 / width,
                      k = std::min<int64_t>(rows, choice % 5 ? choice : 600);
        check_search(*kernels, rows, width, k, choice / 3, static_cast<Similarity>(choice % 3));
      }
      for (int form = 0; form < 3 && width > 1; ++form) {
        check_ridge(*kernels, width, 7 + form * 2, static_cast<Normalization>(form));
      }
    }
    for (const auto similarity : {Similarity::kRbf, Similarity::kInner, Similarity::kCosine}) {
      check_search(*kernels, 3000, 100, 5, 4, similarity);
      check_search(*kernels, 300, 3001, 5, 0, similarity);
    }
    expect(std::exchange(layouts, {}).size() == 4, "tree, bytes, int16 and axes all used", 0);
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed != 0;
}
