// Exact search by a scan: screen every row through a sketch, then rank in float64 the few that the
// bounds cannot rule out. Weak bounds, as among near-duplicates, cost time and never correctness.
//
// The index tries some of its rows as queries to choose its sketches. The *whole* sketch has every
// column, in bytes unless those leave too many rows to rank. A *prefix* of the principal axes is
// scanned first if that pays, and a query for which it rules out too little starts again.
#pragma once

#include "cpu/engine.h"
#include "cpu/prefix.h"
#include "cpu/scan.h"

namespace romo::cpu {
namespace {

class ScanIndex final : public Engine {
 public:
  ScanIndex(Rows given, Similarity similarity, double spread)
      : Engine(given, similarity, spread), pool(given, similarity), frame_(pool, spread) {
    whole_.sketch = std::make_unique<Sketch>(pool, frame_, false);
    if (rows < kWorthProbing) return;
    const std::vector<Probe> probes = probe(whole_);
    Padded axes = choose_prefix(
        pool, frame_, probes, batch_cycles(whole_), [&](int64_t columns, double ranked) {
          // The bytes' own error, and ranking before the end, double the extra rows.
          ranked += std::max(0.0, ranked - whole_.ranked);
          return batch_cycles(ceil_div(columns, 4), ranked) + columns * width / (2.0 * kFloats);
        });
    if (axes.rows) {
      Tier tier{std::make_unique<Sketch>(pool, frame_, false, std::move(axes))};
      if (probe(tier); batch_cycles(tier) < batch_cycles(whole_)) prefix_ = std::move(tier);
    }
    const double with_bytes = batch_cycles(prefix_.sketch ? prefix_ : whole_);
    if (with_bytes < batch_cycles(2 * whole_.sketch->words, 2 * kProbeK)) return;
    Tier tier{std::make_unique<Sketch>(pool, frame_, true)};  // leaves no memory for a prefix
    if (probe(tier); batch_cycles(tier) < with_bytes) whole_ = std::move(tier), prefix_ = {};
  }

  // About what one query costs in a large batch.
  static double cycles(int64_t rows, int64_t width, int64_t k) {
    return sweep_cycles(rows, ceil_div(width, 4), kLargeBatch) + 1000 + k * 6 * Pool::cycles(width);
  }

  void select(const Search& search, const Ranking& ranking, double* ranks) const override {
    const int64_t count = search.queries.rows;
    const double whole = sweep_cycles(rows, whole_.sketch->words, count);
    const double least = prefix_.sketch ? sweep_cycles(rows, prefix_.sketch->words, count) : whole;
    const double each = Pool::cycles(width);
    if (search.filter.allowed) {
      const int64_t words = (prefix_.sketch ? prefix_ : whole_).sketch->words;
      const double screened = std::min(least, gathered_cycles(search.filter.count, words, count));
      if ((search.filter.count - 4 * search.k) * each < screened) {
        return rank_all(search, ranking, ranks);
      }
    }
    std::vector<int64_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    // The rows that only the prefix leaves to rank grow about as the root of k.
    const double extra = (prefix_.ranked - whole_.ranked) * std::sqrt(1.0 * search.k / kProbeK);
    if (prefix_.sketch && least + extra * each < whole) {
      const int64_t budget = whole / each + whole_.ranked + 4 * search.k;
      numbers = scan(*prefix_.sketch, search, ranking, numbers, budget, ranks);
    }
    if (!numbers.empty()) scan(*whole_.sketch, search, ranking, numbers, kMaxRows, ranks);
  }

  std::unique_ptr<Index> tracker() const override;
  void copy_rows(void* out) const override {
    memcpy(out, pool.rows.data, rows * pool.rows.row_bytes());
  }
  int64_t bytes() const override {
    const int64_t of_prefix = prefix_.sketch ? prefix_.sketch->bytes() : 0;
    return pool.bytes() + whole_.sketch->bytes() + of_prefix + 8 * width;
  }
  std::string layout() const override {
    return std::string(whole_.sketch->shorts ? "int16 scan" : "byte scan") +
           (prefix_.sketch ? " after " + std::to_string(prefix_.sketch->axes.rows) + " axes" : "");
  }

  const Pool pool;

 private:
  static constexpr int64_t kWorthProbing = 128;  // rows: a scan of fewer is cheap in any case
  static constexpr int64_t kProbes = 12;         // they fill a tile, so they cost one pass
  static constexpr int64_t kProbeK = 11;         // a typical k, and the row itself
  static constexpr int64_t kLargeBatch = 96;     // queries in a group: more would save no fetching
  static constexpr int64_t kResultsAtOnce = 32768;  // in a group, which bounds its scratch memory
  static constexpr int64_t kCachedBytes = 1 << 18;  // a sketch this small stays in the cache

  struct Tier {
    std::unique_ptr<Sketch> sketch;
    double ranked = 0;  // rows, for a typical query
  };

  // What one of `count` queries spends on the products. Fetching a block costs as much as
  // multiplying it with four queries.
  static double sweep_cycles(int64_t rows, int64_t words, int64_t count) {
    return rows * (words + 3.0) / (2 * kFloats) * (1 + 4.0 / std::min(count, kLargeBatch));
  }
  // The same for a mask's rows, once they are gathered into blocks of their own.
  static double gathered_cycles(int64_t rows, int64_t words, int64_t count) {
    return sweep_cycles(rows, words, count) + 3.0 * rows * words / std::min(count, kLargeBatch);
  }
  double batch_cycles(int64_t words, double ranked) const {
    return sweep_cycles(rows, words, kLargeBatch) + ranked * Pool::cycles(width);
  }
  double batch_cycles(const Tier& tier) const {
    return batch_cycles(tier.sketch->words, tier.ranked);
  }

  std::vector<Probe> probe(Tier& tier) const {
    const Search search{pool.rows, kProbeK};
    const Ranking ranking(similarity, 0, rows);
    int64_t numbers[kProbes];
    for (int i = 0; i < kProbes; ++i) numbers[i] = sampled_row(i, kProbes, rows);
    Scan scan(*tier.sketch, search, ranking, numbers, kProbes, rows, kMaxRows);
    scan.run(0, rows, nullptr);
    std::vector<Probe> probes;
    for (const Shortlist& list : scan.lists) {
      probes.push_back({list.query, frame_.levels(list.query).ceiling(list.best.worst())});
      tier.ranked += static_cast<double>(list.ranked) / kProbes;
    }
    return probes;
  }

  // For a mask that leaves too few rows to be worth screening.
  void rank_all(const Search& search, const Ranking& ranking, double* ranks) const {
    const std::vector<int32_t> passing = passing_rows(search.filter);
    const double cycles = search.filter.count * Pool::cycles(width);
    run_ranges(search.queries.rows, cycles, [&](int64_t begin, int64_t end) {
      const Buffer<double> memory(BestK::size(search.k));
      for (int64_t q = begin; q < end; ++q) {
        BestK best(memory.at(0), search.k);
        pool.rank({search.queries, q}, passing.data(), search.filter.count, ranking, best);
        best.take(ranks + q * search.k);
      }
    });
  }

  // Answers the queries with these numbers, and returns those that would exceed the budget.
  std::vector<int64_t> scan(const Sketch& sketch, const Search& search, const Ranking& ranking,
                            const std::vector<int64_t>& numbers, int64_t budget,
                            double* ranks) const {
    const int64_t count = numbers.size(), k = search.k;
    const double cycles = sweep_cycles(rows, sketch.words, count);
    const bool gathered =
        search.filter.allowed && gathered_cycles(search.filter.count, sketch.words, count) < cycles;
    const auto subset = gathered ? passing_rows(search.filter) : std::vector<int32_t>();
    const int64_t length = gathered ? search.filter.count : rows;

    // A group of queries shares one pass. Too few groups to occupy the threads split the rows into
    // slices instead, at the price of selecting k from each.
    const int64_t threads = threads_for(count * (cycles + 2 * k * Pool::cycles(width)));
    const int64_t blocks = ceil_div(length, kBlockRows);
    const int64_t slices =
        std::clamp<int64_t>(threads / ceil_div(count, 8), 1, ceil_div(length, 16 * k + 64));
    const bool cached = !gathered && sketch.bytes() < kCachedBytes;
    const int64_t most =
        cached ? kTileQueries : std::clamp<int64_t>(kResultsAtOnce / k, kTileQueries, kLargeBatch);
    const int64_t teams = ceil_div(threads, slices);
    const int64_t unit = cached && count > 4 * teams * most ? kTileQueries : kTileQueries / 3;
    const int64_t units = ceil_div(count, unit);
    const int64_t groups = std::min(units, round_up(ceil_div(count, most), teams));
    const Buffer<double> partial(slices > 1 ? count * slices * k : 0);
    std::vector<char> abandoned(count * slices);

    run_tasks(groups * slices, threads, [&](int64_t task) {
      const int64_t group = task / slices, slice = task % slices;
      const int64_t first = units * group / groups * unit;
      const int64_t last = std::min(count, units * (group + 1) / groups * unit);
      const int64_t begin = blocks * slice / slices * kBlockRows;
      const int64_t end = std::min(length, blocks * (slice + 1) / slices * kBlockRows);
      Scan scan(sketch, search, ranking, &numbers[first], last - first, end - begin,
                budget / slices + 2 * k);
      scan.run(begin, end, gathered ? subset.data() : nullptr);
      for (int64_t i = first; i < last; ++i) {
        Shortlist& list = scan.lists[i - first];
        list.best.take(slices > 1 ? partial.at((i * slices + slice) * k) : ranks + numbers[i] * k);
        abandoned[i * slices + slice] = list.abandoned;
      }
    });

    std::vector<int64_t> left;
    const Buffer<double> memory(slices > 1 ? BestK::size(k) : 0);
    for (int64_t i = 0; i < count; ++i) {
      if (memchr(&abandoned[i * slices], true, slices)) left.push_back(numbers[i]);
      if (slices == 1) continue;
      BestK best(memory.at(0), k);
      for (int64_t j = 0; j < slices * k; ++j) best.insert(partial.at(i * slices * k + j), 1);
      best.take(ranks + numbers[i] * k);
    }
    return left;
  }

  const Frame frame_;
  Tier whole_, prefix_;
};

}  // namespace
}  // namespace romo::cpu
