// Ridge aggregation (Eq. 4, 6 and 7), forward and backward, in float64. One block serves one query,
// reads its neighbours in place, and keeps its system (common/ridge_solve.h) in `saved`.
//
// A kernel cannot raise. A query that names a row out of range, or that reads NaN or infinity, gets
// NaN for an answer.
#include "common/ridge_solve.h"
#include "cuda/launch.cuh"

namespace romo::cuda {
namespace {

constexpr int kMaxThreads = 256;

// Calls body(0), ..., body(count - 1), shared among the block's threads.
template <class Body>
__device__ void share(int64_t count, Body body) {
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) body(i);
}

// Calls store(n, sum) for n below `count`, where adder(n) gives the step that warp_sum() folds.
// Narrow rows would leave most of a warp idle, so they take one thread each.
template <class Adder, class Store>
__device__ void sum_columns(int64_t count, int64_t width, Adder adder, Store store) {
  if (width < kWarp) {
    return share(count, [&](int64_t n) {
      const auto add = adder(n);
      double total = 0;
      for (int64_t c = 0; c < width; ++c) total = add(c, total);
      store(n, total);
    });
  }
  for (int64_t n = warp(); n < count; n += warps()) {
    const double total = warp_sum(width, adder(n));
    if (lane() == 0) store(n, total);
  }
}

// This block's part of the problem.
struct Query {
  const int64_t number, k, width;
  const bool affine;
  const Matrix pool;
  const float* values;
  const int64_t* ids;
  const RidgeSystem<double> system;

  __device__ explicit Query(const RidgeProblem& problem)
      : number(blockIdx.x),
        k(problem.k),
        width(problem.pool.width),
        affine(problem.normalization == Normalization::kAffine),
        pool(problem.pool),
        values(problem.queries.row(number)),
        ids(problem.ids + number * k),
        system(problem.saved + number * ridge_system_size(k), k, problem.normalization) {}

  __device__ const float* neighbour(int64_t i) const { return pool.row(ids[i]); }

  // Z is the neighbours less this.
  __device__ double origin(int64_t column) const { return affine ? values[column] : 0; }

  __device__ bool ids_in_range() const {
    bool outside = false;
    share(k, [&](int64_t i) { outside |= ids[i] < 0 || ids[i] >= pool.rows; });
    return !__syncthreads_or(outside);
  }

  // Fills in Z Z' and b, and says whether they are finite. Outside the affine form the query is a
  // last row of Z, which puts b = X q just after the triangle, where the system wants it.
  __device__ bool multiply() const {
    const auto adder = [this](int64_t n) {
      const auto i = static_cast<int64_t>((sqrt(8.0 * n + 1) - 1) / 2);  // undoes triangle()
      const float *left = i < k ? neighbour(i) : values, *right = neighbour(n - triangle(i));
      return [this, left, right](int64_t c, double total) {
        return fma(left[c] - origin(c), right[c] - origin(c), total);
      };
    };
    bool overflowed = false;
    sum_columns(triangle(k) + (affine ? 0 : k), width, adder, [&](int64_t n, double total) {
      system.matrix[n] = total;
      overflowed |= !(fabs(total) < 1e300);
    });
    if (affine) share(k, [&](int64_t i) { system.solution[i] = 1; });
    return !__syncthreads_or(overflowed);
  }

  // RidgeSystem::forward, with the rows under each pivot shared among the threads. The next
  // pivot's row falls to the leader itself, so one barrier per column is enough.
  __device__ void solve(double ridge) const {
    const bool leads = threadIdx.x == 0;
    const double shift = leads ? system.shift(ridge) : 0;
    for (int64_t j = 0; j < k; ++j) {
      if (leads) system.pivot(j, shift);
      __syncthreads();
      share(k - j - 1, [&](int64_t i) { system.eliminate<1>(j + 1 + i, j); });
    }
    if (leads) system.weigh();
    __syncthreads();
  }

  // Writes NaN over this query's `count` values, unless `out` is null.
  __device__ void spoil(float* out, int64_t count) const {
    if (out) share(count, [&](int64_t i) { out[number * count + i] = NAN; });
  }
};

__global__ void __launch_bounds__(kMaxThreads) forward(RidgeProblem problem, RidgeOutputs out) {
  const Query query(problem);
  const int64_t q = query.number, k = query.k, width = query.width;
  if (q == 0) {  // the padding, so that equal calls give equal outputs
    const int64_t used = problem.queries.rows * ridge_system_size(k);
    share(ridge_saved_size(problem.queries.rows, k) - used,
          [&](int64_t i) { problem.saved[used + i] = 0; });
  }
  if (!query.ids_in_range() || !query.multiply()) {
    share(ridge_system_size(k), [&](int64_t i) { query.system.matrix[i] = NAN; });
    query.spoil(out.weights, k);
    query.spoil(out.x, width);
    query.spoil(out.y, 1);
    return;
  }
  query.solve(problem.ridge);

  const double* weights = query.system.weights;
  if (!problem.labels) return share(k, [&](int64_t i) { out.weights[q * k + i] = weights[i]; });
  share(width + 1, [&](int64_t c) {  // Eq. 4, with the label as a last column
    double total = 0;
    for (int64_t i = 0; i < k; ++i) {
      total += weights[i] * (c < width ? query.neighbour(i)[c] : problem.labels[query.ids[i]]);
    }
    (c < width ? out.x[q * width + c] : out.y[q]) = total;
  });
}

// `out.pool` and `out.labels` have a row per neighbour here, not per pool row. The caller adds them
// up in a fixed order, which atomic additions would not keep.
__global__ void __launch_bounds__(kMaxThreads)
    backward(RidgeProblem problem, RidgeOutputs upstream, RidgeGradients out) {
  __shared__ double adjoint[kMaxNeighbours];
  const Query query(problem);
  const RidgeSystem<double>& system = query.system;
  const int64_t q = query.number, k = query.k, width = query.width;
  if (!query.ids_in_range()) {
    query.spoil(out.queries, width);
    query.spoil(out.pool, k * width);
    query.spoil(out.labels, k);
    return;
  }
  const float* dx = upstream.x ? upstream.x + q * width : nullptr;
  const double dy = upstream.y ? upstream.y[q] : 0;
  if (out.labels) share(k, [&](int64_t i) { out.labels[q * k + i] = system.weights[i] * dy; });

  const auto adder = [&](int64_t i) {
    return [dx, row = query.neighbour(i)](int64_t c, double total) {
      return fma(double{dx[c]}, double{row[c]}, total);
    };
  };
  sum_columns(k, dx ? width : 0, adder, [&](int64_t i, double gradient) {
    if (upstream.weights) gradient += upstream.weights[q * k + i];
    if (upstream.y) gradient += dy * problem.labels[query.ids[i]];
    adjoint[i] = gradient;
  });
  __syncthreads();
  if (threadIdx.x == 0) system.backward(adjoint);
  __syncthreads();

  // In the affine form the query's gradient is Z'a times sum(v), since sum(a) is 0.
  const double factor = !query.affine ? 1 : *system.scale == 0 ? 0 : 1 / *system.scale;
  share(width, [&](int64_t c) {
    double along_a = 0, along_v = query.affine ? 0 : -query.values[c];  // Z'a; Z'v less b's query
    for (int64_t i = 0; i < k; ++i) {
      const double z = query.neighbour(i)[c] - query.origin(c);
      along_a += adjoint[i] * z;
      along_v += system.solution[i] * z;
    }
    if (out.queries) out.queries[q * width + c] = factor * along_a;
    for (int64_t i = 0; out.pool && i < k; ++i) {
      out.pool[(q * k + i) * width + c] = system.weights[i] * (dx ? dx[c] : 0) -
                                          adjoint[i] * along_v - system.solution[i] * along_a;
    }
  });
}

int threads(int64_t k, int64_t width) { return k * width <= 512 ? 2 * kWarp : kMaxThreads; }

}  // namespace

ROMO_ENTRY romo_ridge_forward(const float* queries, const float* pool, const float* labels,
                              const int64_t* ids, int64_t batch, int64_t rows, int64_t width,
                              int64_t k, double ridge, int64_t normalization, double* saved,
                              float* weights, float* x, float* y, cudaStream_t stream) {
  const auto form = static_cast<Normalization>(normalization);
  const RidgeProblem problem{
      {queries, batch, width}, {pool, rows, width}, labels, ids, k, ridge, form, saved};
  return launch(forward, batch, threads(k, width), stream, problem, RidgeOutputs{weights, x, y});
}

ROMO_ENTRY romo_ridge_backward(const float* queries, const float* pool, const float* labels,
                               const int64_t* ids, int64_t batch, int64_t rows, int64_t width,
                               int64_t k, double ridge, int64_t normalization, double* saved,
                               float* d_weights, float* d_x, float* d_y, float* d_queries,
                               float* d_rows, float* d_labels, cudaStream_t stream) {
  const auto form = static_cast<Normalization>(normalization);
  const RidgeProblem problem{
      {queries, batch, width}, {pool, rows, width}, labels, ids, k, ridge, form, saved};
  return launch(backward, batch, threads(k, width), stream, problem,
                RidgeOutputs{d_weights, d_x, d_y}, RidgeGradients{d_queries, d_rows, d_labels});
}

}  // namespace romo::cuda
