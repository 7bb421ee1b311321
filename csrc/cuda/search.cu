// Exact top-K search, in float64, over a float64 copy of the pool.
//
// Narrow pools are stored by column, and `scan` ranks every row directly. Wide pools are stored by
// row. Torch multiplies a tile of queries with them, and `screen` uses those products only to rule
// rows out: it ranks the rest directly. So no answer depends on how the products were rounded.
#include "cuda/select.cuh"

namespace romo::cuda {
namespace {

constexpr int kMaxScanWidth = 32;  // as in cuda_index.py
constexpr int kScanQueries = 4;    // share each value that is read from the pool

struct SearchRequest {
  Rows queries;  // of doubles
  int64_t k;
  const int64_t* exclude;  // one pool row per query, or null
  float* scores;           // queries x k
  int64_t* ids;            // queries x k
};

struct Pool {
  const double* values;
  const double* norms;  // norm() of each row
  int64_t rows, width;
};

// What a similarity needs of a row's length: its square (RBF), itself (inner) or its inverse.
__device__ double norm(Similarity similarity, const double* row, int64_t width) {
  const double squared =
      warp_sum(width, [&](int64_t c, double total) { return fma(row[c], row[c], total); });
  if (similarity == Similarity::kRbf) return squared;
  if (similarity == Similarity::kInner) return sqrt(squared);
  return squared > 0 ? 1 / sqrt(squared) : 0;
}

// One column's share of the squared distance or the dot product.
template <Similarity kSimilarity>
__device__ double accumulate(double query, double row, double total) {
  return kSimilarity == Similarity::kRbf ? fma(query - row, query - row, total)
                                         : fma(query, row, total);
}

// NaN and infinity become one very bad key, so such a query still gets k distinct, valid rows.
__device__ double finite(double key) { return fabs(key) < 1e200 ? key : 1e200; }

template <Similarity kSimilarity>
__device__ double key(double total, double query_norm, double row_norm) {
  if (kSimilarity == Similarity::kCosine) total *= query_norm * row_norm;
  return finite(kSimilarity == Similarity::kRbf ? total : -total);
}

__device__ void answer(const SearchRequest& request, const Ranking& ranking, int64_t query,
                       int64_t position, double rank) {
  request.scores[query * request.k + position] = ranking.score(rank);
  request.ids[query * request.k + position] = ranking.id(rank);
}

// One warp per row.
__global__ void measure(Rows pool, Similarity similarity, double* norms) {
  const int64_t row = int64_t{blockIdx.x} * warps() + warp();
  if (row >= pool.rows) return;
  const double value = norm(similarity, pool.row<double>(row), pool.width);
  if (lane() == 0) norms[row] = value;
}

// One block per kScanQueries queries.
template <Similarity kSimilarity>
__global__ void __launch_bounds__(kMaxThreads, 1)
    scan(Pool pool, Ranking ranking, SearchRequest request) {
  __shared__ double queries[kScanQueries][kMaxScanWidth], norms[kScanQueries];
  __shared__ int64_t excluded[kScanQueries];
  const int64_t first = int64_t{blockIdx.x} * kScanQueries, left = request.queries.rows - first;
  if (const int q = warp(); q < kScanQueries) {
    const int64_t number = q < left ? first + q : first;
    const double* query = request.queries.row<double>(number);
    const double query_norm = norm(kSimilarity, query, pool.width);
    if (lane() < pool.width) queries[q][lane()] = query[lane()];
    if (lane() == 0) {
      norms[q] = query_norm;
      excluded[q] = request.exclude ? request.exclude[number] : -1;
    }
  }
  __syncthreads();

  const auto rank_row = [&](int64_t row, double* ranks) {
    if (row >= pool.rows) return;
    double totals[kScanQueries] = {};
    for (int c = 0; c < pool.width; ++c) {
      const double value = pool.values[c * pool.rows + row];
#pragma unroll
      for (int q = 0; q < kScanQueries; ++q) {
        totals[q] = accumulate<kSimilarity>(queries[q][c], value, totals[q]);
      }
    }
#pragma unroll
    for (int q = 0; q < kScanQueries; ++q) {
      if (q >= left || row == excluded[q]) continue;
      ranks[q] = ranking.rank(key<kSimilarity>(totals[q], norms[q], pool.norms[row]), row);
    }
  };
  select<kScanQueries>(pool.rows, request.k, rank_row, [&](int q, int64_t position, double rank) {
    answer(request, ranking, first + q, position, rank);
  });
}

// One block per query. `products` holds the queries' dot products with every row.
template <Similarity kSimilarity>
__global__ void __launch_bounds__(kMaxThreads, 1)
    screen(Pool pool, Ranking ranking, SearchRequest request, const double* products) {
  const int64_t number = blockIdx.x, excluded = request.exclude ? request.exclude[number] : -1;
  const double* query = request.queries.row<double>(number);
  const double query_norm = norm(kSimilarity, query, pool.width);
  const auto counts = [&](int64_t row) { return row < pool.rows && row != excluded; };

  // A bound on a row's key, from above (side 1) or below (-1). The products, the norms and the key
  // itself are sums that round, in any order, by under 4 (width + 4) 2^-53 of `size` together.
  const double rounding = 0x1p-50 * static_cast<double>(pool.width + 4);
  const auto bound = [&](int64_t row, int side) {
    const double product = products[number * pool.rows + row], row_norm = pool.norms[row];
    const double size = kSimilarity == Similarity::kRbf     ? query_norm + row_norm
                        : kSimilarity == Similarity::kInner ? query_norm * row_norm
                                                            : 1;
    const double total = kSimilarity == Similarity::kRbf ? size - 2 * product : product;
    return finite(key<kSimilarity>(total, query_norm, row_norm) + side * rounding * size);
  };

  // At least k rows have keys under the k-th ceiling. The margin covers what ranks round away.
  const auto rank_ceiling = [&](int64_t row, double* rank) {
    if (counts(row)) *rank = ranking.rank(bound(row, 1), row);
  };
  double limit = select<1>(pool.rows, request.k, rank_ceiling, [](int, int64_t, double) {});
  limit += 4 * ranking.resolution() * fabs(limit);

  const auto rank_candidate = [&](int64_t row, double* rank) {
    unsigned lanes = __ballot_sync(kAllLanes, counts(row) && bound(row, -1) <= limit);
    for (; lanes; lanes &= lanes - 1) {
      const int owner = __ffs(lanes) - 1;
      const double* values = pool.values + (row - lane() + owner) * pool.width;
      const double total = warp_sum(pool.width, [&](int64_t c, double sum) {
        return accumulate<kSimilarity>(query[c], values[c], sum);
      });
      if (lane() == owner) {
        *rank = ranking.rank(key<kSimilarity>(total, query_norm, pool.norms[row]), row);
      }
    }
  };
  select<1>(pool.rows, request.k, rank_candidate, [&](int, int64_t position, double rank) {
    answer(request, ranking, number, position, rank);
  });
}

template <Similarity kSimilarity>
const char* search(Pool pool, double sigma, SearchRequest request, const double* products,
                   cudaStream_t stream) {
  const Ranking ranking(kSimilarity, sigma, pool.rows);
  const int threads = pool.rows > 65536 ? kMaxThreads : kScanQueries * kWarp;
  const int64_t batch = request.queries.rows;
  if (pool.width > kMaxScanWidth) {
    return launch(screen<kSimilarity>, batch, threads, stream, pool, ranking, request, products);
  }
  const int64_t blocks = (batch + kScanQueries - 1) / kScanQueries;
  return launch(scan<kSimilarity>, blocks, threads, stream, pool, ranking, request);
}

}  // namespace

ROMO_ENTRY romo_norms(const double* pool, int64_t rows, int64_t width, int64_t similarity,
                      double* norms, cudaStream_t stream) {
  constexpr int kWarps = 4;
  return launch(measure, (rows + kWarps - 1) / kWarps, kWarps * kWarp, stream,
                Rows{pool, rows, width, true}, static_cast<Similarity>(similarity), norms);
}

ROMO_ENTRY romo_search(const double* values, const double* norms, int64_t rows, int64_t width,
                       int64_t similarity, double sigma, const double* queries, int64_t batch,
                       int64_t k, const int64_t* exclude, const double* products, float* scores,
                       int64_t* ids, cudaStream_t stream) {
  const auto kind = static_cast<Similarity>(similarity);
  const auto run = kind == Similarity::kRbf     ? search<Similarity::kRbf>
                   : kind == Similarity::kInner ? search<Similarity::kInner>
                                                : search<Similarity::kCosine>;
  return run({values, norms, rows, width}, sigma,
             {{queries, batch, width, true}, k, exclude, scores, ids}, products, stream);
}

}  // namespace romo::cuda
