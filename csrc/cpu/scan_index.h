// Exact search by a full scan: screen every row through the sketch, then rescore in float64 the
// few that the bounds cannot rule out.
#pragma once

#include "cpu/best_k.h"
#include "cpu/sketch.h"

namespace romo::cpu {
namespace {

class ScanIndex final : public Index {
 public:
  static constexpr int kAtOnce = 4;  // rows that are rescored together

  ScanIndex(Matrix pool, const Ranking& ranking, double spread)
      : ranking_(ranking),
        copy_(pool.rows * pool.width),
        pool_{copy_.at(0), pool.rows, pool.width},
        sketch_(fill_copy(pool), ranking.similarity, spread),
        origin_{std::vector<double>(pool.width), 1} {}

  // About what one query costs in a large batch.
  static double cycles(int64_t rows, int64_t width, int64_t k) {
    return rows * (width + 8.0) / (4 * kFloats) + k * (300.0 + width / 2);
  }

  void search(const SearchRequest& request) const override {
    select(request, [&](int64_t query, BestK& best) { answer(request, query, ranking_, best); });
  }

  // Calls deliver(query, its best k ranks), on any thread.
  void select(const SearchRequest& request,
              const std::function<void(int64_t, BestK&)>& deliver) const {
    const int64_t count = request.queries.rows, k = request.k;
    const int64_t threads = threads_for((count + 3) * cycles(rows, width, k));
    // A group of queries shares one pass over the pool. Too few groups to occupy the threads
    // split the pool into slices instead, at the price of selecting k rows from each.
    const int64_t largest = std::clamp<int64_t>(32768 / k, kTileQueries, 96);
    const int64_t slices = std::clamp<int64_t>(threads / ceil_div(count, 12), 1,
                                               ceil_div(rows, std::max<int64_t>(16 * k, 64)));
    const int64_t teams = ceil_div(threads, slices);
    const int64_t groups = std::min(count, round_up(ceil_div(count, largest), teams));
    const Buffer<double> partial(slices > 1 ? count * slices * k : 0);

    run_tasks(groups * slices, threads, [&](int64_t task) {
      const int64_t group = task / slices, slice = task % slices, first = count * group / groups;
      Group scan(*this, request, first, count * (group + 1) / groups - first);
      scan.screen(sketch_.blocks * slice / slices, sketch_.blocks * (slice + 1) / slices);
      for (Query& query : scan.queries) {
        rescore(query);
        if (slices == 1) {
          deliver(query.number, query.best);
        } else {
          double* out = partial.at((query.number * slices + slice) * k);
          query.best.take([&](int64_t position, double rank) { out[position] = rank; });
        }
      }
    });
    if (slices == 1) return;
    const Buffer<double> merged(BestK::size(k));
    for (int64_t q = 0; q < count; ++q) {
      BestK best(merged.at(0), k);
      for (int64_t i = 0; i < slices * k; ++i) best.insert(partial[q * slices * k + i]);
      deliver(q, best);
    }
  }

  // Inserts the exact ranks of row_at(0) ... row_at(count - 1).
  template <class RowAt>
  ROMO_INLINE void rank_rows(const float* query, double inverse_length, int64_t count, RowAt row_at,
                             BestK& best) const {
    const bool rbf = ranking_.similarity == Similarity::kRbf;
    for (int64_t first = 0; first < count; first += kAtOnce) {
      const int64_t some = std::min<int64_t>(kAtOnce, count - first);
      const float* chosen[kAtOnce];
      double keys[kAtOnce];
      for (int64_t i = 0; i < kAtOnce; ++i) {
        chosen[i] = pool_.row(row_at(first + std::min(i, some - 1)));
      }
      rbf ? measure<true, kAtOnce>(query, chosen, width, keys)
          : measure<false, kAtOnce>(query, chosen, width, keys);
      for (int64_t i = 0; i < some; ++i) {
        const int64_t row = row_at(first + i);
        if (ranking_.similarity == Similarity::kCosine) {
          keys[i] *= sketch_.inverse_lengths[row] * inverse_length;
        }
        best.insert(ranking_.rank(rbf ? keys[i] : -keys[i], row));
      }
    }
  }

  std::unique_ptr<Index> tracker() const override;
  const Ranking& ranking() const { return ranking_; }
  Matrix pool() const { return pool_; }
  void copy_pool(float* out) const override { std::copy_n(pool_.data, rows * width, out); }
  int64_t bytes() const override { return copy_.bytes() + sketch_.bytes() + 16 * width; }
  const char* layout() const override { return "scan"; }

 private:
  struct Candidate {
    int32_t row;
    float dot;
  };

  struct Query {
    Screen screen;
    Lowest<Floats> ceilings;  // of the candidates' levels; the k-th sets the screen
    BestK best;               // of the rescored candidates' ranks
    Candidate* candidates;
    int64_t pending, capacity;
    int64_t number, excluded;
    const float* values;
    double inverse_length;
    uint32_t terms;
  };

  // Some queries and their scratch memory.
  struct Group {
    const ScanIndex& index;
    const int64_t list, capacity;
    Buffer<int16_t> codes;
    Buffer<float> ceilings;
    Buffer<double> ranks;
    Buffer<Candidate> candidates;
    std::vector<Query> queries;

    Group(const ScanIndex& index, const SearchRequest& request, int64_t first, int64_t count)
        : index(index),
          list(Lowest<Floats>::size(request.k)),
          capacity(6 * request.k + 4 * kBlockRows),
          codes(count * 2 * index.sketch_.pairs),
          ceilings(count * list),
          ranks(count * BestK::size(request.k)),
          candidates(count * capacity) {
      const Buffer<float> scratch(index.width);
      queries.reserve(count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t number = first + i;
        const float* values = request.queries.row(number);
        const double inverse =
            inverse_length(checked_squared_length(request.queries, number, "queries"));
        queries.push_back({Screen(index.sketch_, index.ranking_, index.origin_, values, inverse,
                                  scratch.at(0), codes.at(i * 2 * index.sketch_.pairs)),
                           {ceilings.at(i * list), request.k},
                           {ranks.at(i * BestK::size(request.k)), request.k},
                           candidates.at(i * capacity),
                           0,
                           capacity,
                           number,
                           request.exclude ? request.exclude[number] : -1,
                           values,
                           inverse,
                           own_terms(codes.at(i * 2 * index.sketch_.pairs), index.sketch_.pairs)});
      }
    }

    // Every tile of queries passes over a few blocks while they are in the nearest cache.
    void screen(int64_t begin, int64_t end) {
      const int64_t pairs = index.sketch_.pairs, count = queries.size();
      const int64_t cached = ceil_div(4096, pairs * kBlockRows);
      for (int64_t block = begin; block < end; block += cached) {
        for (int64_t q = 0; q < count; q += kTileQueries) {
          index.screen_tile<kTileQueries>(&queries[q], count - q, codes.at(q * 2 * pairs), block,
                                          std::min(block + cached, end));
        }
      }
    }
  };

  Matrix fill_copy(Matrix pool) {
    run_ranges(pool.rows, pool.width, [&](int64_t begin, int64_t end) {
      std::copy(pool.row(begin), pool.row(end), copy_.at(begin * pool.width));
    });
    return pool_;
  }

  template <int kQueries>
  __attribute__((noinline)) void screen_tile(Query* queries, int64_t count, const int16_t* codes,
                                             int64_t begin, int64_t end) const {
    if constexpr (kQueries > 1) {
      if (count < kQueries) return screen_tile<kQueries - 1>(queries, count, codes, begin, end);
    }
    uint32_t terms[kQueries];
    for (int q = 0; q < kQueries; ++q) terms[q] = queries[q].terms;
    for (int64_t block = begin; block < end; ++block) {
      Floats products[kQueries][2];
      multiply_tile(codes, terms, sketch_.block(block), sketch_.terms.at(block * kBlockRows),
                    sketch_.pairs, products);
      Ints all_rejected = ~Ints{};
      ROMO_UNROLL for (int q = 0; q < kQueries; ++q) {
        ROMO_UNROLL for (int half = 0; half < 2; ++half) {
          all_rejected &= rejects(queries[q], block, half, products[q][half]);
        }
      }
      if (!all_set(all_rejected)) admit(queries, kQueries, block, products);
    }
  }

  ROMO_INLINE Ints rejects(const Query& query, int64_t block, int half, Floats dots) const {
    const int64_t row = block * kBlockRows + half * kFloats;
    return query.screen.rejects(dots, load<Floats>(sketch_.steps.at(row)),
                                load<Floats>(sketch_.floors.at(row)));
  }

  // Makes candidates of the rows in a block that the screens let through.
  __attribute__((noinline)) void admit(Query* queries, int count, int64_t block,
                                       const Floats (*dots)[2]) const {
    const int64_t first = block * kBlockRows;
    const uint32_t present = ~uint32_t{0} >> (32 - std::min<int64_t>(kBlockRows, rows - first));
    const bool cosine = ranking_.similarity == Similarity::kCosine;
    uint32_t passed[kTileQueries], active = 0;
    for (int q = 0; q < count; ++q) {
      passed[q] = present & ~(lanes_set(rejects(queries[q], block, 0, dots[q][0])) |
                              lanes_set(rejects(queries[q], block, 1, dots[q][1])) << kFloats);
      active |= uint32_t{passed[q] != 0} << q;
    }
    for (; active; active &= active - 1) {
      const int q = __builtin_ctz(active);
      Query& query = queries[q];
      float ceilings[kBlockRows];
      for (int at = 0; at < kBlockRows; at += kFloats) {
        const Floats levels =
            query.screen.ceilings(dots[q][at / kFloats], load<Floats>(sketch_.steps.at(first + at)),
                                  load<Floats>(sketch_.floors.at(first + at)));
        memcpy(ceilings + at, &levels, sizeof levels);
      }
      for (uint32_t lanes = passed[q]; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        if (first + lane == query.excluded) continue;
        const float dot = load<float>(reinterpret_cast<const float*>(dots[q]) + lane);
        query.candidates[query.pending++] = {static_cast<int32_t>(first + lane), dot};
        const bool zero = cosine && sketch_.inverse_lengths[first + lane] == 0;
        query.ceilings.insert(zero ? query.screen.ceiling_of_zero_vector() : ceilings[lane]);
      }
      query.screen.narrow_to(query.ceilings.worst());
      if (query.pending + kBlockRows > query.capacity) {
        drop_rejected(query);
        if (2 * query.pending > query.capacity) rescore(query);  // a mass of near ties
      }
    }
  }

  void drop_rejected(Query& query) const {
    int64_t kept = 0;
    for (int64_t i = 0; i < query.pending; ++i) {
      const Candidate candidate = query.candidates[kept] = query.candidates[i];
      kept += !query.screen.rejects(candidate.dot, sketch_.steps[candidate.row],
                                    sketch_.floors[candidate.row]);
    }
    query.pending = kept;
  }

  // Moves the pending candidates to the list of exact ranks.
  __attribute__((noinline)) void rescore(Query& query) const {
    query.ceilings.trim();
    query.screen.narrow_to(query.ceilings.worst());
    drop_rejected(query);
    const auto row_at = [&](int64_t i) -> int64_t { return query.candidates[i].row; };
    rank_rows(query.values, query.inverse_length, query.pending, row_at, query.best);
    query.pending = 0;
  }

  const Ranking ranking_;
  const Buffer<float> copy_;
  const Matrix pool_;
  const Sketch sketch_;
  const Frame origin_;
};

}  // namespace
}  // namespace romo::cpu
