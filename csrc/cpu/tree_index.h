// Exact search in few columns: a tree of bounding boxes with 16 children to a node.
//
// The tree is implicit: entry i of a level is the parent of entries 16i ... 16i + 15 of the level
// below, and level 0 holds the rows. Each node stores its children column by column, so they are
// ranked together in a few vectors. A box takes the key of its best corner, by the same arithmetic
// as a row, and the lowest id inside it. No row in it can rank better, even in a tie.
#pragma once

#include "cpu/best_k.h"
#include "cpu/engine.h"
#include "cpu/spatial_order.h"

namespace romo::cpu {
namespace {

constexpr int64_t kMaxTreeWidth = 32;

template <Similarity kSimilarity, class T>
class TreeIndex final : public Engine {
 public:
  TreeIndex(Rows pool, double spread) : Engine(pool, kSimilarity, spread), positions_(rows) {
    fill_rows(pool);
    while (levels_.back().nodes > 1) add_boxes();
    // Pool rows stand in for queries, to learn how well the boxes prune this data.
    constexpr int kProbes = 12, kProbeK = 11;
    alignas(64) double list[2 * kProbeK];
    const Ranking ranking(kSimilarity, 0, rows);
    for (int i = 0; i < kProbes; ++i) {
      BestK best(list, kProbeK);
      visits_ +=
          find({pool, kProbeK}, sampled_row(i, kProbes, rows), ranking, best) / (1.0 * kProbes);
    }
  }

  // About what one query costs.
  double cycles(int64_t k) const { return visits_ * (60 + 24.0 * width / kDoubles) + 60 * k; }

  void select(const Search& search, const Ranking& ranking, double* ranks) const override {
    const int64_t count = search.queries.rows, k = search.k, passing = search.filter.count;
    // Under a mask, a query must pass over the other rows near it, until a new tree is cheaper.
    const double detour = search.filter.allowed ? 0.5 * (1.0 * rows / passing - 1) : 0;
    if (count * cycles(k) * detour > passing * kBuildCycles) {
      return select_in_new_tree(search, ranking, ranks);
    }
    run_ranges(count, cycles(k) * (1 + detour), [&](int64_t begin, int64_t end) {
      const Buffer<double> list(BestK::size(k));
      BestK best(list.at(0), k);
      for (int64_t q = begin; q < end; ++q, best.clear()) {
        find(search, q, ranking, best);
        best.take(ranks + q * k);
      }
    });
  }

  void copy_rows(void* out) const override {
    for (int64_t r = 0; r < rows; ++r) copy_row(r, static_cast<T*>(out) + r * width);
  }

  int64_t bytes() const override {
    int64_t total = inverse_lengths_.bytes() + positions_.bytes();
    for (const Level& level : levels_)
      total += level.low.bytes() * (level.high.bytes() ? 2 : 1) + level.ids.bytes();
    return total;
  }

  std::string layout() const override { return "tree"; }

 private:
  static constexpr bool kCosine = kSimilarity == Similarity::kCosine;
  static constexpr int kVectors = kFanout / kDoubles;
  static constexpr double kBuildCycles = 200;  // for each row
  static constexpr int64_t kAbsent = -1;       // the id of the entries that pad a level's last node

  struct Level {
    int64_t nodes;
    Buffer<T> low, high;  // the boxes' corners; at level 0, `low` holds the rows
    Buffer<int64_t> ids;

    Level(int64_t entries, int64_t width, bool boxes)
        : nodes(ceil_div(entries, kFanout)),
          low(nodes * kFanout * width),
          high(boxes ? nodes * kFanout * width : 0),
          ids(nodes * kFanout) {}
  };

  struct Query {
    const double* values;
    double scale;  // the inverse length under cosine, and otherwise 1
    const Filter& filter;
    const Ranking ranking;
    int64_t visits;
    BestK& best;
  };

  int64_t at(int64_t entry, int64_t column) const {
    return (entry / kFanout * width + column) * kFanout + entry % kFanout;
  }

  void copy_row(int64_t row, T* out) const {
    for (int64_t c = 0; c < width; ++c) out[c] = levels_[0].low[at(positions_[row], c)];
  }

  void select_in_new_tree(const Search& search, const Ranking& ranking, double* ranks) const {
    const std::vector<int32_t> passing = passing_rows(search.filter);
    const Buffer<T> copy(search.filter.count * width);
    for (int64_t i = 0; i < search.filter.count; ++i) copy_row(passing[i], copy.at(i * width));
    TreeIndex({copy.at(0), search.filter.count, width, doubles}, spread)
        .select({search.queries, search.k}, ranking, ranks);
    for (double* rank = ranks; rank < ranks + search.queries.rows * search.k; ++rank) {
      const int64_t place = std::min(ranking.id(*rank), search.filter.count);
      *rank = ranking.rank(ranking.key(*rank), int64_t{passing[place]});
    }
  }

  void fill_rows(Rows pool) {
    const Buffer<double> scales(kCosine ? rows : 0);
    run_ranges(kCosine ? rows : 0, 30, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r) scales[r] = inverse_length(squared_length(pool, r));
    });
    const SpatialOrder<T> order(pool, kCosine ? scales.at(0) : nullptr);
    const Level& level = levels_.emplace_back(rows, width, false);
    inverse_lengths_ = Buffer<double>(kCosine ? level.nodes * kFanout : 0);
    run_ranges(level.nodes * kFanout, 10 + 2 * width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = order[std::min(i, rows - 1)];
        level.ids[i] = i < rows ? row : kAbsent;
        if (i < rows) positions_[row] = i;
        T* out = level.low.at(at(i, 0));
        for (int64_t c = 0; c < width; ++c) out[c * kFanout] = pool.row<T>(row)[c];
        if (kCosine) inverse_lengths_[i] = scales[row];
      }
    });
  }

  // Adds a level with one box around each node of the last. Cosine's boxes hold normalised rows.
  void add_boxes() {
    const Level& level = levels_.emplace_back(int64_t{levels_.back().nodes}, width, true);
    const Level& below = levels_[levels_.size() - 2];
    const bool of_rows = levels_.size() == 2;
    run_ranges(level.nodes * kFanout, 30 * width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = std::min(i, below.nodes - 1) * kFanout;
        uint64_t lowest = kAbsent;
        for (int j = 0; j < kFanout; ++j) lowest = std::min<uint64_t>(lowest, below.ids[first + j]);
        level.ids[i] = i < below.nodes ? lowest : kAbsent;
        for (int64_t c = 0; c < width; ++c) {
          Doubles low = splat(kNoRank), high = -low;
          for (int j = 0; j < kFanout; j += kDoubles) {
            const Doubles scale =
                kCosine && of_rows ? load<Doubles>(inverse_lengths_.at(first + j)) : splat(1.0);
            low = min(low, scale * widen(below.low.at(at(first, c) + j)));
            high =
                max(high, scale * widen((of_rows ? below.low : below.high).at(at(first, c) + j)));
          }
          if (kCosine && of_rows) {  // so that rounding to float32 cannot shrink the box
            low -= 0x1p-23 * max(low, -low);
            high += 0x1p-23 * max(high, -high);
          }
          level.low[at(i, c)] = smallest(low);
          level.high[at(i, c)] = -smallest(-high);
        }
      }
    });
  }

  // Fills `best` for one query, and returns how many nodes that visited.
  int64_t find(const Search& search, int64_t q, const Ranking& ranking, BestK& best) const {
    alignas(64) double values[kMaxTreeWidth];
    Doubles squares{};
    with_row(
        search.queries, q, ROMO_ROW(row) {
          for_columns(
              width, ROMO_COLUMNS(c) {
                store(values + c.first, c.read(row));
                squares += c.read(row) * c.read(row);
              });
        });
    if (!(sum(squares) < kTooLong)) refuse_non_finite("queries", q);
    const double squared = kCosine ? squared_length(search.queries, q) : 0;
    Query query{values, kCosine ? inverse_length(squared) : 1, search.filter, ranking, 0, best};
    levels_.size() == 1 ? visit_rows(query, 0) : visit_boxes(query, levels_.size() - 1, 0);
    return query.visits;
  }

  // The squared distances or dot products of a node's children. coordinate(offset, q) gives a
  // vector of them in one column.
  template <bool kDistance, class Coordinate>
  ROMO_INLINE void measure_children(Query& query, int64_t node, Coordinate coordinate,
                                    Doubles (&totals)[kVectors]) const {
    ++query.visits;
    for (int64_t c = 0; c < width; ++c) {
      const Doubles q =
          splat(kCosine && kDistance ? query.values[c] * query.scale : query.values[c]);
      ROMO_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Doubles x = coordinate((node * width + c) * kFanout + v * kDoubles, q);
        totals[v] = accumulate<kDistance>(q, x, totals[v]);
      }
    }
  }

  ROMO_INLINE void visit_rows(Query& query, int64_t node) const {
    constexpr bool kRbf = kSimilarity == Similarity::kRbf;
    const Level& level = levels_[0];
    Doubles keys[kVectors] = {};
    measure_children<kRbf>(
        query, node, [&](int64_t at, Doubles) { return widen(level.low.at(at)); }, keys);
    ROMO_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t first = node * kFanout + v * kDoubles;
      if (kCosine) keys[v] *= query.scale * load<Doubles>(inverse_lengths_.at(first));
      keys[v] = ranks_of(kRbf ? keys[v] : -keys[v], level.ids.at(first), query.ranking);
    }
    if (query.best.k() == 1 && !query.filter.any()) return query.best.offer_one(lowest(keys));
    uint32_t hopeful = children_at_most(keys, splat(query.best.worst()));
    for (uint32_t left = query.filter.any() ? hopeful : 0; left; left &= left - 1) {
      const int64_t child = __builtin_ctz(left), id = level.ids[node * kFanout + child];
      hopeful ^= uint32_t{id == kAbsent || !query.filter.passes(id)} << child;
    }
    query.best.insert(reinterpret_cast<const double*>(keys), hopeful);
  }

  static ROMO_INLINE Doubles ranks_of(Doubles keys, const int64_t* at, const Ranking& ranking) {
    const Longs ids = load<Longs>(at);
    return ids == kAbsent ? splat(kNoRank)
                          : ranking.rank<kSimilarity != Similarity::kRbf>(keys, ids);
  }

  // In every lane.
  static ROMO_INLINE Doubles lowest(const Doubles (&ranks)[kVectors]) {
    Doubles least = ranks[0];
    ROMO_UNROLL for (int v = 1; v < kVectors; ++v) least = min(least, ranks[v]);
    return fold<false>(least);
  }

  static ROMO_INLINE uint32_t children_at_most(const Doubles (&ranks)[kVectors], Doubles limit) {
    uint32_t children = 0;
    ROMO_UNROLL for (int v = 0; v < kVectors; ++v) {
      children |= lanes_at_most(ranks[v], limit) << v * kDoubles;
    }
    return children;
  }

  void visit_boxes(Query& query, int64_t depth, int64_t node) const {
    constexpr bool kInner = kSimilarity == Similarity::kInner;
    const Level& level = levels_[depth];
    const auto best_corner = [&](int64_t at, Doubles q) {
      if (kInner) return widen((q[0] > 0 ? level.high : level.low).at(at));
      return min(max(q, widen(level.low.at(at))), widen(level.high.at(at)));
    };
    Doubles ranks[kVectors] = {};
    measure_children<!kInner>(query, node, best_corner, ranks);
    ROMO_UNROLL for (int v = 0; v < kVectors; ++v) {
      // Between unit vectors, -cosine = distance^2 / 2 - 1, here less its rounding error.
      const Doubles keys = kCosine ? 0.5 * ranks[v] - (1 + 0x1p-44) : kInner ? -ranks[v] : ranks[v];
      ranks[v] = ranks_of(keys, level.ids.at(node * kFanout + v * kDoubles), query.ranking);
    }
    // The most promising child first. The next is found while that one is visited.
    for (Doubles rank = lowest(ranks); rank[0] < query.best.worst();) {
      const int64_t child = node * kFanout + __builtin_ctz(children_at_most(ranks, rank));
      ROMO_UNROLL for (int v = 0; v < kVectors; ++v) {
        ranks[v] = ranks[v] <= rank ? splat(kNoRank) : ranks[v];
      }
      rank = lowest(ranks);
      depth == 1 ? visit_rows(query, child) : visit_boxes(query, depth - 1, child);
    }
  }

  const Buffer<int32_t> positions_;  // of each row in level 0
  std::vector<Level> levels_;
  Buffer<double> inverse_lengths_;  // of level 0's rows, under cosine
  double visits_ = 0;               // by a typical query
};

}  // namespace
}  // namespace romo::cpu
