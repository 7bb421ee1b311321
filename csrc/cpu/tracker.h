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

class Tracker final : public Index {
 public:
  explicit Tracker(const ScanIndex& scan)
      : Index(scan), scan_(scan), similarity_(scan.ranking().similarity) {
    for (int64_t r = 0; similarity_ == Similarity::kInner && r < rows; ++r) {
      longest_row_ = std::max(longest_row_, std::sqrt(squared_length(scan.pool().row(r), width)));
    }
  }

  void search(const SearchRequest& request) const override {
    // It never waits: after a fork, the thread that holds the lock may not exist.
    const std::unique_lock<std::mutex> lock(mutex_, std::try_to_lock);
    if (request.exclude || !lock) return scan_.search(request);
    const int64_t count = request.queries.rows, k = request.k;
    trails_.resize(count);
    run_ranges(count, 2 * k * (20.0 + width / 2), [&](int64_t begin, int64_t end) {
      const Buffer<double> ranks(BestK::size(k));
      for (int64_t q = begin; q < end; ++q) trails_[q].need = follow(request, q, {ranks.at(0), k});
    });
    rescan(request, Need::kAnswer, k);
    // A longer list lasts longer and costs more to rescore; the dearer a scan, the more it pays.
    const int64_t spare = std::min(256.0, 0.7 * std::sqrt(rows));
    rescan(request, Need::kList, std::min(rows, k + spare));
  }

  void copy_pool(float* out) const override { scan_.copy_pool(out); }
  int64_t bytes() const override { return scan_.bytes(); }
  const char* layout() const override { return "tracked scan"; }
  std::unique_ptr<Index> tracker() const override { return scan_.tracker(); }

 private:
  static constexpr double kFewestCalls = 2;  // that a list must serve, to be worth making
  static constexpr double kBlur = 1e-4;      // covers, with room, the rounding of levels and moves

  enum class Need { kNothing, kAnswer, kList };

  struct Trail {
    std::vector<float> origin;
    double inverse_length = 0;
    std::vector<int64_t> rows;
    std::vector<double> levels;
    double room = 0;  // between the k-th and the last level of the latest list
    int64_t calls = 0;
    Need need = Need::kList;
  };

  double level(double rank) const {
    return similarity_ == Similarity::kRbf ? std::sqrt(rank) : rank;
  }

  // The most that any row's level differs between a query and its trail's origin.
  double drift(const float* query, double inverse, const Trail& trail) const {
    const float* origin = trail.origin.data();
    double measured;
    if (similarity_ == Similarity::kCosine) {
      measure<false, 1>(query, &origin, width, &measured);
      const double cosine = measured * inverse * trail.inverse_length;
      return std::sqrt(std::max(0.0, 2 - 2 * cosine)) + kBlur;
    }
    measure<true, 1>(query, &origin, width, &measured);
    const double move = (1 + kBlur) * std::sqrt(measured);
    if (similarity_ == Similarity::kRbf) return move + kBlur * trail.levels.back();
    return longest_row_ * (move + (inverse > 0 ? kBlur / inverse : 0));
  }

  // Answers a query from its trail if it can.
  Need follow(const SearchRequest& request, int64_t q, BestK best) const {
    Trail& trail = trails_[q];
    const float* query = request.queries.row(q);
    const double inverse = inverse_length(checked_squared_length(request.queries, q, "queries"));
    const int64_t length = trail.levels.size();
    if (length == 0) return Need::kList;
    const double slack = drift(query, inverse, trail);
    for (int64_t done = 0; done < length && length > request.k && slack < 2 * trail.room;) {
      const int64_t count = std::min<int64_t>(ScanIndex::kAtOnce, length - done);
      scan_.rank_rows(query, inverse, count, [&](int64_t i) { return trail.rows[done + i]; }, best);
      done += count;
      const double unseen = trail.levels[std::min(done, length - 1)] - slack;
      if (done >= request.k && unseen > level(best.worst())) {
        answer(request, q, scan_.ranking(), best);
        ++trail.calls;
        return Need::kNothing;
      }
    }
    return kFewestCalls * slack < trail.room * trail.calls ? Need::kList : Need::kAnswer;
  }

  // Scans for the queries with this need, and starts their trails afresh with `length` rows.
  void rescan(const SearchRequest& request, Need need, int64_t length) const {
    std::vector<int64_t> numbers;
    std::vector<float> values;
    for (int64_t q = 0; q < request.queries.rows; ++q) {
      if (trails_[q].need != need) continue;
      numbers.push_back(q);
      values.insert(values.end(), request.queries.row(q), request.queries.row(q + 1));
    }
    if (numbers.empty()) return;
    const Matrix lost{values.data(), static_cast<int64_t>(numbers.size()), width};
    scan_.select({lost, length, nullptr, nullptr, nullptr}, [&](int64_t i, BestK& best) {
      Trail fresh{
          {lost.row(i), lost.row(i + 1)}, inverse_length(squared_length(lost.row(i), width)),
          std::vector<int64_t>(length),   std::vector<double>(length),
          trails_[numbers[i]].room,       1};
      best.take([&](int64_t position, double rank) {
        if (position < request.k) write(request, numbers[i], position, scan_.ranking(), rank);
        fresh.rows[position] = scan_.ranking().id(rank);
        fresh.levels[position] = level(rank);
      });
      if (need == Need::kList) fresh.room = fresh.levels.back() - fresh.levels[request.k - 1];
      fresh.need = Need::kNothing;
      trails_[numbers[i]] = std::move(fresh);
    });
  }

  const ScanIndex& scan_;
  const Similarity similarity_;
  double longest_row_ = 0;
  mutable std::mutex mutex_;
  mutable std::vector<Trail> trails_;
};

inline std::unique_ptr<Index> ScanIndex::tracker() const {
  return std::unique_ptr<Index>(new Tracker(*this));
}

}  // namespace
}  // namespace romo::cpu
