// Ridge aggregation (Eq. 4, 6 and 7), forward and backward, in float64. One block serves one query.
//
// Shared memory holds the neighbours' addresses, the system if it fits, and a *panel* of some of
// Z's columns. A query that names a row out of range, or that reads NaN or infinity, sounds the
// alarm and gets NaN for an answer.
#include "cuda/solve.cuh"

namespace romo::cuda {
namespace {

// How a block is used. It depends on K and the width alone, and so do the sums' orders.
struct Layout {
  int threads;
  int system_size;  // in shared memory, or 0 if it stays in RidgeProblem::saved
  int columns;      // of the panel: odd, to spread its rows over the banks
  Team of_pair, of_row;
  int64_t shared_bytes;

  Layout(int64_t k, int64_t width) {
    constexpr int64_t kRoom = kSharedBytes / 8, kLeastColumns = 15;
    const int64_t rows = k + 2;  // with the query, and a spare that completes the last pair
    threads = power_of_two(k * std::max(width, 2 * k) / 8, 2 * kWarp, kMaxThreads);
    system_size =
        k + ridge_system_size(k) + rows * kLeastColumns <= kRoom ? ridge_system_size(k) : 0;
    columns = std::min(width | 1, ((kRoom - k - system_size) / rows - 1) | 1);
    const int64_t spare = threads / triangle(rows / 2);
    of_pair = {power_of_two(std::min<int64_t>(spare / 2 + 1, columns / 4), 1, kWarp)};
    of_row = team_for(width);
    shared_bytes = 8 * (k + system_size + rows * columns);
  }
};

// This block's part of the problem.
struct Query {
  const int64_t number;
  const int k, width;
  const bool affine;
  const float* const values;
  const int64_t* const ids;
  const float** const neighbours;
  double *const saved, *const panel;
  const RidgeSystem<double> system;

  __device__ Query(const RidgeProblem& problem, const Layout& layout)
      : number(blockIdx.x),
        k(problem.k),
        width(problem.pool.width),
        affine(problem.normalization == Normalization::kAffine),
        values(problem.queries.row(number)),
        ids(problem.ids + number * k),
        neighbours(shared_memory<const float*>()),
        saved(problem.saved + number * ridge_system_size(k)),
        panel(shared_memory<double>() + k + layout.system_size),
        system(layout.system_size ? shared_memory<double>() + k : saved, k, problem.normalization) {
  }

  // Says whether the ids are in range.
  __device__ bool find_neighbours(Matrix pool) const {
    bool outside = false;
    share(k, [&](int i) {
      const bool inside = 0 <= ids[i] && ids[i] < pool.rows;
      neighbours[i] = pool.row(inside ? ids[i] : 0), outside |= !inside;
    });
    return !__syncthreads_or(outside);
  }

  __device__ double neighbour(int i, int column) const { return __ldg(neighbours[i] + column); }

  // Z is the neighbours less this.
  __device__ double origin(int column) const { return affine ? __ldg(values + column) : 0.f; }

  // Fills in Z Z' and b, and says whether they are finite. Outside the affine form the query is a
  // last row of Z, which puts b = X q just after the triangle, where the system wants it.
  __device__ bool multiply(const Layout& layout) const {
    const int rows = affine ? k : k + 1, pairs = (rows + 1) / 2, stride = layout.columns;
    const int products = triangle(k) + (affine ? 0 : k);
    share(triangle(k) + k, [&](int n) { system.matrix[n] = n >= products; });
    for (int first = 0; first < width; first += stride) {
      const int columns = min(stride, width - first);
      share<4>(2 * pairs * columns, [&](int cell) {
        const int i = cell / columns, c = cell % columns;
        const float* const row = i < k ? neighbours[i] : values;
        panel[i * stride + c] = __ldg(row + first + c) - origin(first + c);
      });
      __syncthreads();
      layout.of_pair.share(0, triangle(pairs), [&](int n) {
        multiply_pairs(layout.of_pair, n, n < triangle(pairs) ? columns : 0, stride, products);
      });
      __syncthreads();
    }
    bool overflowed = false;
    share(products, [&](int n) { overflowed |= !(fabs(system.matrix[n]) < 1e300); });
    return !__syncthreads_or(overflowed);
  }

  // Adds the four products between the n-th two pairs of the panel's rows.
  __device__ void multiply_pairs(Team team, int n, int columns, int stride, int products) const {
    const int pair = (sqrtf(8.f * n + 3) - 1) / 2;  // undoes triangle()
    const int i = 2 * pair, j = 2 * n - pair * (pair + 1);
    double sums[4] = {};
#pragma unroll 2
    for (int c = team.member(); c < columns; c += team.size) {
      const double *left = panel + i * stride + c, *right = panel + j * stride + c;
#pragma unroll
      for (int s = 0; s < 4; ++s)
        sums[s] = fma(left[s / 2 * stride], right[s % 2 * stride], sums[s]);
    }
#pragma unroll
    for (int s = 0; s < 4; ++s) {
      const double total = team.sum(sums[s]);
      const int row = i + s / 2, column = j + s % 2, at = row * (row + 1) / 2 + column;
      if (columns && team.member() == 0 && column <= row && at < products)
        system.matrix[at] += total;
    }
  }

  // Writes NaN over this query's `count` values, unless `out` is null.
  __device__ void spoil(float* out, int64_t count) const {
    for (int64_t i = threadIdx.x; out && i < count; i += blockDim.x) out[number * count + i] = NAN;
  }
};

struct Forward {
  RidgeProblem problem;
  RidgeOutputs out;
  unsigned* alarm;
};

__global__ void __launch_bounds__(kMaxThreads, 1) forward(const Forward job, const Layout layout) {
  const auto& [problem, out, alarm] = job;
  const Query query(problem, layout);
  const RidgeSystem<double>& system = query.system;
  const int64_t q = query.number;
  const int k = query.k, width = query.width;
  if (q == 0) {  // the padding, so that equal calls give equal outputs
    const int64_t used = problem.queries.rows * ridge_system_size(k);
    share(ridge_saved_size(problem.queries.rows, k) - used,
          [&](int i) { problem.saved[used + i] = 0; });
  }
  if (!query.find_neighbours(problem.pool) || !query.multiply(layout)) {
    share(ridge_system_size(k), [&](int i) { query.saved[i] = NAN; });
    query.spoil(out.weights, k);
    query.spoil(out.x, width);
    query.spoil(out.y, 1);
    if (threadIdx.x == 0) atomicAdd(alarm, 1);
    return;
  }
  factor(system, problem.ridge);
  if (warp() == 0) solve_in_warp(system, system.solution);
  if (threadIdx.x == 0) system.normalise();
  __syncthreads();
  share(layout.system_size, [&](int i) { query.saved[i] = system.matrix[i]; });

  if (!problem.labels) return share(k, [&](int i) { out.weights[q * k + i] = system.weights[i]; });
  if (warp() == warps() - 1) {  // Eq. 4
    const double y = Team{kWarp}.fold(k, [&](int i, double total) {
      return fma(system.weights[i], double{problem.labels[query.ids[i]]}, total);
    });
    if (lane() == 0) out.y[q] = y;
    if (lane() == 0 && !isfinite(y)) atomicAdd(alarm, 1);
  }
  for (int c = threadIdx.x; c < width; c += blockDim.x) {
    double total = 0;
#pragma unroll 5
    for (int i = 0; i < k; ++i) total = fma(system.weights[i], query.neighbour(i, c), total);
    out.x[q * width + c] = total;
  }
}

// `out.pool` and `out.labels` have a row per neighbour here, not per pool row. The caller adds them
// up in a fixed order, which atomic additions would not keep.
struct Backward {
  RidgeProblem problem;
  RidgeOutputs upstream;
  RidgeGradients out;
};

__global__ void __launch_bounds__(kMaxThreads, 1)
    backward(const Backward job, const Layout layout) {
  const auto& [problem, upstream, out] = job;
  const Query query(problem, layout);
  const RidgeSystem<double>& system = query.system;
  const int64_t q = query.number;
  const int k = query.k, width = query.width;
  share(layout.system_size, [&](int i) { system.matrix[i] = query.saved[i]; });
  if (!query.find_neighbours(problem.pool)) {
    query.spoil(out.queries, width);
    query.spoil(out.pool, int64_t{k} * width);
    query.spoil(out.labels, k);
    return;
  }
  const float* const dx = upstream.x ? upstream.x + q * width : nullptr;
  const double dy = upstream.y ? upstream.y[q] : 0;
  if (out.labels) share(k, [&](int i) { out.labels[q * k + i] = system.weights[i] * dy; });

  double* const adjoint = query.panel;
  layout.of_row.share(0, k, [&](int i) {
    double gradient = layout.of_row.fold(dx && i < k ? width : 0, [&](int c, double total) {
      return fma(double{__ldg(dx + c)}, query.neighbour(i, c), total);
    });
    if (i >= k || layout.of_row.member() > 0) return;
    if (upstream.weights) gradient += upstream.weights[q * k + i];
    if (upstream.y) gradient += dy * problem.labels[query.ids[i]];
    adjoint[i] = gradient;
  });
  __syncthreads();
  if (threadIdx.x == 0) system.normalise_backward(adjoint);
  if (warp() == 0) solve_in_warp(system, adjoint);
  __syncthreads();

  // In the affine form the query's gradient is Z'a times sum(v), since sum(a) is 0.
  const double factor = !query.affine ? 1 : *system.scale == 0 ? 0 : 1 / *system.scale;
  for (int c = threadIdx.x; c < width; c += blockDim.x) {
    const double origin = query.origin(c);
    double along_a = 0, along_v = query.affine ? 0 : -query.values[c];  // Z'a; Z'v less b's query
#pragma unroll 5
    for (int i = 0; i < k; ++i) {
      const double z = query.neighbour(i, c) - origin;
      along_a += adjoint[i] * z;
      along_v += system.solution[i] * z;
    }
    if (out.queries) out.queries[q * width + c] = factor * along_a;
    for (int i = 0; out.pool && i < k; ++i) {
      out.pool[(q * k + i) * width + c] = system.weights[i] * (dx ? dx[c] : 0) -
                                          adjoint[i] * along_v - system.solution[i] * along_a;
    }
  }
}

template <class Job, void (*kKernel)(Job, Layout)>
const char* run(const Job& job, cudaStream_t stream) {
  if (job.problem.pool.width > INT32_MAX / 2) return "the rows are too wide";
  const Layout layout(job.problem.k, job.problem.pool.width);
  const Grid grid{job.problem.queries.rows, layout.threads, layout.shared_bytes};
  return launch(kKernel, grid, stream, job, layout);
}

constexpr auto run_forward = run<Forward, forward>;
constexpr auto run_backward = run<Backward, backward>;

}  // namespace
}  // namespace romo::cuda

ROMO_ENTRY(romo_ridge_forward, run_forward)
ROMO_ENTRY(romo_ridge_backward, run_backward)
