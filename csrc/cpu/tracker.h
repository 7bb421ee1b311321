// Exact search for queries that move a little from one call to the next, as in an ascent.
//
// Query i leaves a *trail*: where it last scanned the pool, and a list of the best rows there with
// their *levels*. A level is the distance, or minus the similarity, so a move can only change it by
// a known multiple of the move's length. The next query i rescores the list, best first, until no
// later row can have caught up. If the list runs out, it scans again.
#pragma once

#include "cpu/scan_index.h"

namespace romo::cpu {
namespace {

class Tracker final : public Engine {
 public:
  explicit Tracker(const ScanIndex& scan) : Engine(scan), scan_(scan) {
    for (int64_t r = 0; similarity == Similarity::kInner && r < rows; ++r) {
      longest_row_ = std::max(longest_row_, std::sqrt(squared_length(scan.pool.rows, r)));
    }
  }

  void select(const Search& search, const Ranking& ranking, double* ranks) const override {
    // It never waits: after a fork, the thread that holds the lock may not exist.
    const std::unique_lock<std::mutex> lock(mutex_, std::try_to_lock);
    if (search.filter.any() || !lock) return scan_.select(search, ranking, ranks);
    const int64_t count = search.queries.rows, k = search.k;
    trails_.resize(count);
    run_ranges(count, 2 * k * Pool::cycles(width), [&](int64_t begin, int64_t end) {
      const Buffer<double> memory(BestK::size(k));
      for (int64_t q = begin; q < end; ++q) {
        BestK best(memory.at(0), k);
        trails_[q].need = follow({search.queries, q}, ranking, trails_[q], best);
        if (trails_[q].need == Need::kNothing) best.take(ranks + q * k);
      }
    });
    rescan(search, ranking, Need::kAnswer, k, ranks);
    // A longer list lasts longer and costs more to rescore; the dearer a scan, the more it pays.
    const int64_t spare = std::min(256.0, 0.7 * std::sqrt(rows));
    rescan(search, ranking, Need::kList, std::min(rows, k + spare), ranks);
  }

  void copy_rows(void* out) const override { scan_.copy_rows(out); }
  int64_t bytes() const override { return scan_.bytes(); }
  std::string layout() const override { return "tracked " + scan_.layout(); }

 private:
  static constexpr double kFewestCalls = 2;  // that a list must serve, to be worth making
  static constexpr double kBlur = 1e-4;      // covers, with room, the rounding of levels and moves

  enum class Need { kNothing, kAnswer, kList };

  struct Trail {
    std::vector<double> origin;
    double inverse_length = 0;
    std::vector<int32_t> rows;
    std::vector<double> levels;
    double room = 0;  // between the k-th and the last level of the latest list
    int64_t calls = 0;
    Need need = Need::kList;
  };

  double level(double rank) const {
    return similarity == Similarity::kRbf ? std::sqrt(rank) : rank;
  }

  // The most that any row's level differs between a query and its trail's origin.
  double drift(const Query& query, const Trail& trail) const {
    const double inverse = query.inverse_length;
    if (similarity == Similarity::kCosine) {
      const double dot = measure<false>(query.values, 0, trail.origin.data());
      return std::sqrt(std::max(0.0, 2 - 2 * dot * inverse * trail.inverse_length)) + kBlur;
    }
    const double move =
        (1 + kBlur) * std::sqrt(measure<true>(query.values, 0, trail.origin.data()));
    if (similarity == Similarity::kRbf) return move + kBlur * trail.levels.back();
    return longest_row_ * (move + (inverse > 0 ? kBlur / inverse : 0));
  }

  // Fills `best` from a query's trail if it can.
  Need follow(const Query& query, const Ranking& ranking, Trail& trail, BestK& best) const {
    const int64_t length = trail.levels.size();
    if (length == 0) return Need::kList;
    const double slack = drift(query, trail);
    for (int64_t done = 0; done < length && length > best.k() && slack < 2 * trail.room;) {
      const int64_t count = std::min<int64_t>(Pool::kAtOnce, length - done);
      scan_.pool.rank(query, &trail.rows[done], count, ranking, best);
      done += count;
      const double unseen = trail.levels[std::min(done, length - 1)] - slack;
      if (done >= best.k() && unseen > level(best.worst())) return ++trail.calls, Need::kNothing;
    }
    return kFewestCalls * slack < trail.room * trail.calls ? Need::kList : Need::kAnswer;
  }

  // Scans for the queries with this need, and starts their trails afresh with `length` rows.
  void rescan(const Search& search, const Ranking& ranking, Need need, int64_t length,
              double* ranks) const {
    std::vector<int64_t> numbers;
    for (int64_t q = 0; q < search.queries.rows; ++q) {
      if (trails_[q].need == need) numbers.push_back(q);
    }
    const int64_t count = numbers.size();
    if (count == 0) return;
    const Buffer<double> values(count * width), lists(count * length);
    for (int64_t i = 0; i < count; ++i) {
      with_row(
          search.queries, numbers[i], ROMO_ROW(v) { std::copy_n(v, width, values.at(i * width)); });
    }
    const Rows lost{values.at(0), count, width, true};
    scan_.select({lost, length}, ranking, lists.at(0));
    run_ranges(count, width + 10 * length, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double* list = lists.at(i * length);
        std::copy_n(list, search.k, ranks + numbers[i] * search.k);
        Trail fresh{{values.at(i * width), values.at((i + 1) * width)},
                    inverse_length(squared_length(lost, i)),
                    std::vector<int32_t>(length),
                    std::vector<double>(length),
                    trails_[numbers[i]].room,
                    1,
                    Need::kNothing};
        for (int64_t j = 0; j < length; ++j) {
          fresh.rows[j] = ranking.id(list[j]), fresh.levels[j] = level(list[j]);
        }
        if (need == Need::kList) fresh.room = fresh.levels.back() - fresh.levels[search.k - 1];
        trails_[numbers[i]] = std::move(fresh);
      }
    });
  }

  const ScanIndex& scan_;
  double longest_row_ = 0;
  mutable std::mutex mutex_;
  mutable std::vector<Trail> trails_;
};

inline std::unique_ptr<Index> ScanIndex::tracker() const {
  return std::unique_ptr<Index>(new Tracker(*this));
}

}  // namespace
}  // namespace romo::cpu
