// What the scan, the tree and the tracker share: they find ranks, and this makes answers of them.
#pragma once

#include "common/ranking.h"
#include "cpu/simd.h"

namespace romo::cpu {
namespace {

class Engine : public Index {
 public:
  Engine(Rows pool, Similarity similarity, double spread) : similarity(similarity) {
    rows = pool.rows, width = pool.width, doubles = pool.doubles, this->spread = spread;
  }

  // Writes each query's k best ranks, in order.
  virtual void select(const Search& search, const Ranking& ranking, double* ranks) const = 0;

  void search(const Search& search, const Answer& answer) const final {
    const Ranking ranking(similarity, search.sigma, std::max(rows, search.ranked_as));
    double* const ranks = reinterpret_cast<double*>(answer.ids);
    select(search, ranking, ranks);
    run_ranges(search.queries.rows * search.k, 16.0 / kDoubles, [&](int64_t begin, int64_t end) {
      for_columns(
          end - begin, ROMO_COLUMNS(c) {
            const Doubles rank = c.read(ranks + begin);
            c.write(answer.scores + begin, ranking.score<Longs>(rank));
            if (answer.keys) c.write(answer.keys + begin, ranking.key<Longs>(rank));
            c.write(ranks + begin, (Doubles)ranking.id<Longs>(rank));
          });
    });
  }

  const Similarity similarity;

 protected:
  // The rows that a mask lets through, in order, and then a block's worth of padding.
  std::vector<int32_t> passing_rows(const Filter& filter) const {
    std::vector<int32_t> passing(filter.count + 3 * kFloats);
    int64_t count = 0;
    int32_t first = 0;
    for (; first + kFloats <= rows && count <= filter.count; first += kFloats) {
      const uint32_t lanes = nonzero_lanes(filter.allowed + first);
      store(&passing[count], packed(lane_numbers() + first, lanes));
      count += __builtin_popcount(lanes);
    }
    for (; first < rows && count <= filter.count; ++first) {
      passing[count] = first, count += filter.allowed[first] != 0;
    }
    return passing;
  }
};

}  // namespace
}  // namespace romo::cpu
