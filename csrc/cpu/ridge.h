// Ridge aggregation (Eq. 4, 6 and 7), forward and backward, in float64.
//
// Neighbours are read in place. Work along the columns is vectorised within a query. The small
// solves are vectorised across a bundle of kDoubles queries, one to a lane.
#pragma once

#include "common/ridge_solve.h"
#include "cpu/rows.h"

namespace romo::cpu {
namespace {

// One lane of an array of vectors.
struct Lane {
  double* first;
  Lane(Doubles* vectors, int lane) : first(reinterpret_cast<double*>(vectors) + lane) {}
  double& operator[](int64_t i) const { return first[i * kDoubles]; }
};

class RidgeKernel {
 public:
  explicit RidgeKernel(const RidgeProblem& problem)
      : problem_(problem),
        k_(problem.k),
        width_(problem.pool.width),
        affine_(problem.normalization == Normalization::kAffine) {
    for (int64_t i = 0; i < problem.queries.rows * k_; ++i) {
      if (problem.ids[i] < 0 || problem.ids[i] >= problem.pool.rows) {
        throw std::invalid_argument("id " + std::to_string(problem.ids[i]) +
                                    " is out of range for a pool of " +
                                    std::to_string(problem.pool.rows) + " rows");
      }
    }
  }

  void forward(const RidgeOutputs& out) const {
    std::fill(problem_.saved + bundles() * kDoubles * ridge_system_size(k_),
              problem_.saved + ridge_saved_size(problem_.queries.rows, k_), 0.0);
    const double cycles = k_ * (k_ / 2.0 + 6) * (width_ / kDoubles + 4 + k_ / 16);
    run_ranges(bundles(), kDoubles * cycles, [&](int64_t begin, int64_t end) {
      const Buffer<double> panel(round_up(k_ + 1, kTile) * panel_vectors() * kDoubles);
      std::fill_n(panel.at(0), panel.bytes() / sizeof(double), 0.0);
      for (int64_t bundle = begin; bundle < end; ++bundle) {
        const RidgeSystem<Doubles> system = system_of(bundle);
        std::fill_n(system.matrix, triangle(k_) + k_, Doubles{});
        for_lanes(bundle, [&](int64_t q, int lane) {
          add_products(q, reinterpret_cast<Doubles*>(panel.at(0)), Lane(system.matrix, lane));
        });
        if (affine_) std::fill_n(system.solution, k_, splat(1.0));
        system.forward(problem_.ridge);
        for_lanes(bundle,
                  [&](int64_t q, int lane) { aggregate(q, Lane(system.weights, lane), out); });
      }
    });
  }

  void backward(const RidgeOutputs& upstream, const RidgeGradients& out) const {
    const int64_t count = problem_.queries.rows;
    const Buffer<double> adjoints(bundles() * k_ * kDoubles);
    const Buffer<float> directions(out.pool ? 2 * count * width_ : 0);
    const auto adjoint_of = [&](int64_t bundle) {
      return reinterpret_cast<Doubles*>(adjoints.at(bundle * k_ * kDoubles));
    };
    const double cycles = k_ * (3.0 * width_ / kDoubles + 20 + k_);
    run_ranges(out.queries || out.pool ? bundles() : 0, kDoubles * cycles,
               [&](int64_t begin, int64_t end) {
                 for (int64_t bundle = begin; bundle < end; ++bundle) {
                   const RidgeSystem<Doubles> system = system_of(bundle);
                   Doubles* adjoint = adjoint_of(bundle);
                   std::fill_n(adjoint, k_, Doubles{});
                   for_lanes(bundle, [&](int64_t q, int lane) {
                     weights_gradient(q, upstream, Lane(adjoint, lane));
                   });
                   system.backward(adjoint);
                   for_lanes(bundle, [&](int64_t q, int lane) {
                     const Lane a(adjoint, lane), v(system.solution, lane);
                     const double scale = (*system.scale)[lane];
                     if (out.queries) {  // Z'a, times sum(v) in the affine form, where sum(a) is 0
                       const double factor = !affine_ ? 1 : scale == 0 ? 0 : 1 / scale;
                       combine(q, a, affine_, 0, factor, out.queries + q * width_);
                     }
                     if (out.pool) {  // see scatter()
                       combine(q, v, affine_, affine_ ? 0 : -1, scale,
                               directions.at(2 * q * width_));
                       combine(q, a, affine_, 0, scale == 0 ? 0 : 1 / scale,
                               directions.at((2 * q + 1) * width_));
                     }
                   });
                 }
               });
    if (!out.pool && !out.labels) return;
    // Each thread owns some pool rows and adds to them in the order of the queries, so the sums
    // need no lock and do not depend on the number of threads.
    const int64_t owners = threads_for(count * k_ * (out.pool ? 10.0 + width_ / 2 : 0));
    run_tasks(owners, owners, [&](int64_t owner) {
      for (int64_t bundle = 0; bundle < bundles(); ++bundle) {
        const RidgeSystem<Doubles> system = system_of(bundle);
        for_lanes(bundle, [&](int64_t q, int lane) {
          for (int64_t i = 0; i < k_; ++i) {
            const int64_t row = id(q, i);
            if (owners > 1 &&
                static_cast<uint32_t>(row / 16) % static_cast<uint32_t>(owners) != owner)
              continue;
            const float weight = system.weights[i][lane];
            if (out.labels && upstream.y) out.labels[row] += weight * upstream.y[q];
            if (!out.pool) continue;
            const double scale = (*system.scale)[lane];
            scatter(scale == 0 ? 0 : adjoint_of(bundle)[i][lane] / scale, weight,
                    directions.at(2 * q * width_), upstream.x ? upstream.x + q * width_ : nullptr,
                    out.pool + row * width_);
          }
        });
      }
    });
  }

 private:
  static constexpr int kTile = 3;  // 3 x 3 sums and their 6 operands fit in 16 registers

  int64_t bundles() const { return ceil_div(problem_.queries.rows, kDoubles); }
  int64_t id(int64_t q, int64_t i) const { return problem_.ids[q * k_ + i]; }
  const float* neighbour(int64_t q, int64_t i) const { return problem_.pool.row(id(q, i)); }

  // Columns are multiplied a panel at a time. The length is odd, to spread rows over cache sets.
  int64_t panel_vectors() const {
    return std::min<int64_t>(ceil_div(width_, kDoubles), 256 / kDoubles) | 1;
  }

  RidgeSystem<Doubles> system_of(int64_t bundle) const {
    return {reinterpret_cast<Doubles*>(problem_.saved) + bundle * ridge_system_size(k_), k_,
            problem_.normalization};
  }

  template <class Body>
  ROMO_INLINE void for_lanes(int64_t bundle, Body body) const {
    const int lanes = std::min<int64_t>(kDoubles, problem_.queries.rows - bundle * kDoubles);
    for (int lane = 0; lane < lanes; ++lane) body(bundle * kDoubles + lane, lane);
  }

  // Adds Z Z' to `products`. Outside the affine form the query is a last row of Z, which puts
  // b = X q just after the triangle, where the system wants it.
  void add_products(int64_t q, Doubles* panel, Lane products) const {
    const int64_t stride = panel_vectors(), rows = affine_ ? k_ : k_ + 1;
    const float* query = problem_.queries.row(q);
    for (int64_t first = 0; first < width_; first += stride * kDoubles) {
      const int64_t count = std::min(stride * kDoubles, width_ - first);
      Doubles* origin = panel + k_ * stride;
      for_columns(
          count, ROMO_COLUMNS(columns) {
            origin[columns.first / kDoubles] = columns.read(query + first);
          });
      for (int64_t i = 0; i < k_; ++i) {
        const float* row = neighbour(q, i) + first;
        for_columns(
            count, ROMO_COLUMNS(columns) {
              const int64_t v = columns.first / kDoubles;
              panel[i * stride + v] = affine_ ? columns.read(row) - origin[v] : columns.read(row);
            });
      }
      for (int64_t i = 0; i < rows; i += kTile) {
        for (int64_t j = 0; j <= i; j += kTile) {
          multiply_tile<kTile>(panel, stride, ceil_div(count, kDoubles), i, rows - i, j, products);
        }
      }
    }
    double check = affine_ ? 0 : products[triangle(k_)];
    for (int64_t i = 0; i < k_; ++i) check += products[triangle(i) + i];
    if (std::isfinite(check)) return;
    checked_squared_length(problem_.queries, q, "queries");
    for (int64_t i = 0; i < k_; ++i) checked_squared_length(problem_.pool, id(q, i), "pool");
  }

  // The products of up to kRows rows from i with kTile rows from j.
  template <int kRows>
  ROMO_INLINE void multiply_tile(const Doubles* panel, int64_t stride, int64_t vectors, int64_t i,
                                 int64_t rows, int64_t j, Lane products) const {
    if constexpr (kRows > 1) {
      if (rows < kRows)
        return multiply_tile<kRows - 1>(panel, stride, vectors, i, rows, j, products);
    }
    Doubles sums[kRows][kTile] = {};
    for (int64_t v = 0; v < vectors; ++v) {
      ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
        ROMO_UNROLL for (int c = 0; c < kTile; ++c) {
          sums[r][c] =
              multiply_add(panel[(i + r) * stride + v], panel[(j + c) * stride + v], sums[r][c]);
        }
      }
    }
    ROMO_UNROLL for (int r = 0; r < kRows; ++r) {
      ROMO_UNROLL for (int c = 0; c < kTile; ++c) {
        if (j + c <= i + r && j + c < k_) products[triangle(i + r) + j + c] += sum(sums[r][c]);
      }
    }
  }

  // out = factor * (Z' coefficients + of_query * q), where Z is X - q if `centred` and X if not.
  ROMO_INLINE void combine(int64_t q, Lane coefficients, bool centred, double of_query,
                           double factor, float* out) const {
    constexpr int kWide = 8;  // vectors at once, so that their sums overlap in time
    const float* query = problem_.queries.row(q);
    for (int64_t i = 0; centred && i < k_; ++i) of_query -= coefficients[i];
    int64_t first = 0;
    for (; first + kWide * kDoubles <= width_; first += kWide * kDoubles) {
      Doubles sums[kWide];
      ROMO_UNROLL for (int v = 0; v < kWide; ++v) sums[v] =
          of_query * widen(query + first + v * kDoubles);
      for (int64_t i = 0; i < k_; ++i) {
        const float* row = neighbour(q, i) + first;
        ROMO_UNROLL for (int v = 0; v < kWide; ++v) sums[v] =
            multiply_add(splat(coefficients[i]), widen(row + v * kDoubles), sums[v]);
      }
      ROMO_UNROLL for (int v = 0; v < kWide; ++v) Columns<true>{first + v * kDoubles, kDoubles}
          .write(out, factor * sums[v]);
    }
    for_columns(
        width_ - first, ROMO_COLUMNS(columns) {
          Doubles total = of_query * columns.read(query + first);
          for (int64_t i = 0; i < k_; ++i)
            total =
                multiply_add(splat(coefficients[i]), columns.read(neighbour(q, i) + first), total);
          columns.write(out + first, factor * total);
        });
  }

  // Eq. 4.
  void aggregate(int64_t q, Lane weights, const RidgeOutputs& out) const {
    for (int64_t i = 0; i < k_; ++i) out.weights[q * k_ + i] = weights[i];
    if (!problem_.labels) return;
    combine(q, weights, false, 0, 1, out.x + q * width_);
    double label = 0;
    for (int64_t i = 0; i < k_; ++i) {
      if (!std::isfinite(problem_.labels[id(q, i)])) refuse_non_finite("labels", id(q, i));
      label += weights[i] * problem_.labels[id(q, i)];
    }
    out.y[q] = label;
  }

  void weights_gradient(int64_t q, const RidgeOutputs& upstream, Lane gradient) const {
    constexpr int kAtOnce = 5;
    for (int64_t first = 0; upstream.x && first < k_; first += kAtOnce) {
      const float* rows[kAtOnce];
      double dots[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i) rows[i] = neighbour(q, std::min(first + i, k_ - 1));
      measure<false, kAtOnce>(upstream.x + q * width_, rows, width_, dots);
      for (int i = 0; i < kAtOnce && first + i < k_; ++i) gradient[first + i] = dots[i];
    }
    for (int64_t i = 0; i < k_; ++i) {
      if (upstream.weights) gradient[i] += upstream.weights[q * k_ + i];
      if (upstream.y) gradient[i] += double{upstream.y[q]} * problem_.labels[id(q, i)];
    }
  }

  // Adds one neighbour's gradient, w dx - a (Z'v - b') - v Z'a, where b' is the query outside the
  // affine form and 0 in it. `directions` holds the bracket and Z'a. Both they and the
  // coefficients are rescaled by the denominator, which keeps them within float32's range.
  ROMO_INLINE void scatter(float adjoint, float weight, const float* directions, const float* dx,
                           float* __restrict out) const {
    const float *along_v = directions, *along_a = directions + width_;
    for (int64_t c = 0; c < width_; ++c)
      out[c] += weight * ((dx ? dx[c] : 0) - along_a[c]) - adjoint * along_v[c];
  }

  const RidgeProblem& problem_;
  const int64_t k_, width_;
  const bool affine_;
};

}  // namespace
}  // namespace romo::cpu
