// The scan's own copy of the rows, and their exact ranks.
#pragma once

#include "cpu/best_k.h"
#include "cpu/rows.h"

namespace romo::cpu {
namespace {

// A finite query.
struct Query {
  Rows values;  // one row
  double inverse_length;

  Query(Rows queries, int64_t number)
      : values(queries.slice(number, 1)),
        inverse_length(romo::inverse_length(checked_squared_length(queries, number, "queries"))) {}
};

class Pool {
 public:
  static constexpr int kAtOnce = std::max(4, kDoubles);  // rows that are ranked together

  Pool(Rows given, Similarity similarity)
      : similarity(similarity),
        copy_(given.rows * given.row_bytes()),
        inverse_lengths_(similarity == Similarity::kCosine ? given.rows : 0),
        rows{copy_.at(0), given.rows, given.width, given.doubles} {
    run_ranges(rows.rows, rows.width, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r) {
        memcpy(copy_.at(r * rows.row_bytes()), given.row<char>(r), rows.row_bytes());
        if (inverse_lengths_.bytes()) inverse_lengths_[r] = inverse_length(squared_length(rows, r));
      }
    });
    for (int64_t r = 0; r < rows.rows && regular_; ++r) {
      regular_ = is_whole(rows, r) && scale(r) == scale(0);
    }
  }

  // About what ranking one row costs, when it has to be fetched.
  static double cycles(int64_t width) { return 30 + width * (0.2 + 1.0 / kDoubles); }

  // What a row is multiplied by before it is compared: under cosine, its inverse length.
  double scale(int64_t row) const {
    return similarity == Similarity::kCosine ? inverse_lengths_[row] : 1;
  }

  // The least by which two different keys of a query can differ. It is known for whole numbers.
  double grain(const Query& query) const {
    if (!regular_ || !is_whole(query.values, 0)) return 0;
    return similarity == Similarity::kCosine ? scale(0) * query.inverse_length : 1;
  }

  // Offers `best` the ranks of these rows.
  __attribute__((noinline)) void rank(const Query& query, const int32_t* ids, int64_t count,
                                      const Ranking& ranking, BestK& best) const {
    with_row(
        query.values, 0, ROMO_ROW(values) {
          rows.doubles ? rank<double>(values, query.inverse_length, ids, count, ranking, best)
                       : rank<float>(values, query.inverse_length, ids, count, ranking, best);
        });
  }

  // Asks for the start of the first few of these rows, unless the whole pool is near at hand.
  ROMO_INLINE void prefetch(const int32_t* ids, int64_t count) const {
    if (copy_.bytes() < kNearBytes) return;
    const int64_t bytes = std::min<int64_t>(rows.row_bytes(), kPrefetchedBytes);
    for (int64_t i = 0; i < std::min<int64_t>(count, 2 * kAtOnce); ++i) {
      const char* const row = rows.row<char>(ids[i]);
      for (int64_t at = 0; at < bytes + 63; at += 64) __builtin_prefetch(row + at, 0, 2);
    }
  }

  int64_t bytes() const { return copy_.bytes() + inverse_lengths_.bytes(); }

  const Similarity similarity;

 private:
  static constexpr int64_t kNearBytes = 1 << 20;    // about an L2 cache
  static constexpr int64_t kPrefetchedBytes = 640;  // of a row: the processor then follows on

  template <class T, class Q>
  ROMO_INLINE void rank(const Q* query, double inverse_length, const int32_t* ids, int64_t count,
                        const Ranking& ranking, BestK& best) const {
    for (int64_t first = 0; first < count; first += kAtOnce) {
      const T* chosen[kAtOnce];
      alignas(64) long long numbers[kAtOnce];
      ROMO_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        chosen[i] = rows.row<T>(numbers[i] = ids[std::min(first + i, count - 1)]);
      }
      prefetch(ids + first + 2 * kAtOnce, std::min<int64_t>(kAtOnce, count - first - 2 * kAtOnce));
      Doubles totals[kAtOnce] = {};
      similarity == Similarity::kRbf ? measure<true>(query, chosen, rows.width, totals)
                                     : measure<false>(query, chosen, rows.width, totals);
      ROMO_UNROLL for (int at = 0; at < kAtOnce; at += kDoubles) {
        Doubles keys = sums(totals + at);
        if (similarity == Similarity::kCosine) {
          Doubles scales;
          ROMO_UNROLL for (int i = 0; i < kDoubles; ++i) {
            scales[i] = inverse_lengths_[numbers[at + i]];
          }
          keys *= scales * inverse_length;
        }
        if (similarity != Similarity::kRbf) keys = -keys;
        best.offer(ranking.rank(keys, load<Longs>(numbers + at)), count - first - at);
      }
    }
  }

  const Buffer<char> copy_;
  const Buffer<double> inverse_lengths_;
  bool regular_ = true;  // all whole numbers, and under cosine of one length

 public:
  const Rows rows;
};

}  // namespace
}  // namespace romo::cpu
