// Ridge aggregation (Eq. 4, 6 and 7), forward and backward.
//
// The small solves are in float64, vectorised across a bundle of kDoubles queries, one to a lane.
// The work along the columns is in float32 for a query whose system turns out well conditioned,
// and is otherwise done again in float64.
#pragma once

#include "cpu/neighbourhood.h"
#include "cpu/rows.h"

namespace romo::cpu {
namespace {

class RidgeKernel {
 public:
  explicit RidgeKernel(const RidgeProblem& problem)
      : problem_(problem),
        k_(problem.k),
        width_(problem.pool.width),
        affine_(problem.normalization == Normalization::kAffine),
        first_try_(width_ >= std::max(kNarrow, 2 * k_) ? kAllLanes : 0) {
    uint64_t largest = 0;  // a negative id is larger still
    for (int64_t i = 0; i < problem.queries.rows * k_; ++i) {
      largest = std::max<uint64_t>(largest, problem.ids[i]);
    }
    if (largest < static_cast<uint64_t>(problem.pool.rows)) return;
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
    const double cycles = 100 + k_ * (k_ / 2.0 + 6) * (width_ / kFloats + 4 + k_ / 16);
    run_ranges(bundles(), kDoubles * cycles, [&](int64_t begin, int64_t end) {
      const Gram gram(problem_);
      for (int64_t bundle = begin; bundle < end; ++bundle) {
        const RidgeSystem<Doubles> system = system_of(bundle);
        solve(bundle, first_try_, gram);
        const uint32_t single = well_conditioned(bundle);
        if (single != first_try_) solve(bundle, single, gram);
        for_lanes(bundle, single, [&](int64_t q, int lane, auto neighbours) {
          const Lane weights(system.weights, lane);
          for (int64_t i = 0; out.weights && i < k_; ++i) out.weights[q * k_ + i] = weights[i];
          if (!problem_.labels) return;
          neighbours.combine(weights, 1, affine_, out.x + q * width_);  // Eq. 4
          double y = 0;
          for (int64_t i = 0; i < k_; ++i) y += weights[i] * label(neighbours.ids[i]);
          out.y[q] = y;
        });
      }
    });
  }

  // With a and v as in ridge_solve.h, and s the denominator, the query's gradient is Z'a, times s
  // in the affine form. Neighbour i's is w_i dx - w_i (s Z'a) - (s a_i) (Z'w - b), where b is 0 in
  // the affine form and q / s in the others.
  void backward(const RidgeOutputs& upstream, const RidgeGradients& out) const {
    const Buffer<double> adjoints(bundles() * k_ * kDoubles);
    const Buffer<float> brackets(out.pool ? 2 * problem_.queries.rows * width_ : 0);
    const double cycles = 100 + k_ * (3.0 * width_ / kFloats + 20 + k_);
    const int64_t count = out.queries || out.pool ? bundles() : 0;
    run_ranges(count, kDoubles * cycles, [&](int64_t begin, int64_t end) {
      for (int64_t bundle = begin; bundle < end; ++bundle) {
        const RidgeSystem<Doubles> system = system_of(bundle);
        const uint32_t single = well_conditioned(bundle);
        Doubles* adjoint = reinterpret_cast<Doubles*>(adjoints.at(0)) + bundle * k_;
        std::fill_n(adjoint, k_, Doubles{});
        for_lanes(bundle, single, [&](int64_t q, int lane, auto neighbours) {
          const Lane of_weights(adjoint, lane);
          if (upstream.x) neighbours.add_dots(upstream.x + q * width_, of_weights);
          for (int64_t i = 0; i < k_; ++i) {
            if (upstream.weights) of_weights[i] += upstream.weights[q * k_ + i];
            if (upstream.y) of_weights[i] += upstream.y[q] * label(neighbours.ids[i]);
          }
        });
        system.backward(adjoint);
        const Doubles s = *system.scale == 0 ? Doubles{} : 1 / *system.scale;
        for_lanes(bundle, single, [&](int64_t q, int lane, auto neighbours) {
          const Lane a(adjoint, lane), w(system.weights, lane);
          if (out.queries)
            neighbours.combine(a, affine_ ? s[lane] : 1, 0, out.queries + q * width_);
          if (!out.pool) return;
          neighbours.combine(a, s[lane], 0, brackets.at(2 * q * width_));
          neighbours.combine(w, 1, affine_ ? 0 : -(*system.scale)[lane],
                             brackets.at((2 * q + 1) * width_));
        });
        for (int64_t i = 0; i < k_; ++i) adjoint[i] *= s;
      }
    });
    if (out.pool || out.labels) scatter(upstream, adjoints.at(0), brackets.at(0), out);
  }

 private:
  static constexpr int64_t kNarrow = 32;  // below this or 2 K, float32 saves little or fails
  static constexpr uint32_t kAllLanes = (1 << kDoubles) - 1;
  static constexpr double kAmplification = 1000;  // of float32's rounding, that is tolerated

  int64_t bundles() const { return ceil_div(problem_.queries.rows, kDoubles); }
  int lanes(int64_t bundle) const {
    return std::min<int64_t>(kDoubles, problem_.queries.rows - bundle * kDoubles);
  }

  RidgeSystem<Doubles> system_of(int64_t bundle) const {
    return {reinterpret_cast<Doubles*>(problem_.saved) + bundle * ridge_system_size(k_), k_,
            problem_.normalization};
  }

  double label(int64_t row) const {
    if (!std::isfinite(problem_.labels[row])) refuse_non_finite("labels", row);
    return problem_.labels[row];
  }

  // Calls body(query, lane, neighbourhood), in float32 for the lanes that are set in `single`.
  template <class Body>
  ROMO_INLINE void for_lanes(int64_t bundle, uint32_t single, Body body) const {
    for (int lane = 0; lane < lanes(bundle); ++lane) {
      const int64_t q = bundle * kDoubles + lane, *ids = problem_.ids + q * k_;
      const float* query = problem_.queries.row(q);
      if (single >> lane & 1) {
        body(q, lane, Neighbourhood<Floats>{query, problem_.pool, ids, k_, affine_});
      } else {
        body(q, lane, Neighbourhood<Doubles>{query, problem_.pool, ids, k_, affine_});
      }
    }
  }

  void solve(int64_t bundle, uint32_t single, const Gram& gram) const {
    const RidgeSystem<Doubles> system = system_of(bundle);
    const int64_t first = bundle * kDoubles;
    if (single != kAllLanes) {
      gram.of_bundle(first, system.matrix);
    } else if (lanes(bundle) < kDoubles) {
      std::fill_n(system.matrix, triangle(k_) + k_, Doubles{});
    }
    for (int lane = 0; lane < lanes(bundle); ++lane) {
      if (single >> lane & 1) gram.of_query(first + lane, {system.matrix, lane});
    }
    Doubles size = absolute(system.solution[0]);
    for (int64_t i = 0; i < k_; ++i) size += system.matrix[triangle(i) + i];
    const uint32_t finite = lanes_at_most(size, std::numeric_limits<double>::max());
    for (int64_t q = first; finite != kAllLanes && q < first + lanes(bundle); ++q) {
      checked_squared_length(problem_.queries.as_rows(), q, "queries");
      for (int64_t i = 0; i < k_; ++i) {
        checked_squared_length(problem_.pool.as_rows(), problem_.ids[q * k_ + i], "pool");
      }
    }
    if (affine_) std::fill_n(system.solution, k_, splat(1.0));
    system.forward(problem_.ridge);
  }

  // The lanes whose solved systems are not sensitive to float32's rounding or range.
  uint32_t well_conditioned(int64_t bundle) const {
    if (!first_try_) return 0;
    const RidgeSystem<Doubles> system = system_of(bundle);
    Doubles trace{}, inverse_pivot{}, weights{};
    for (int64_t i = 0; i < k_; ++i) {
      const Doubles* row = system.matrix + triangle(i);
      for (int64_t c = 0; c < i; ++c) trace += row[c] * row[c];
      trace += 1 / (row[i] * row[i]);
      inverse_pivot = max(inverse_pivot, row[i] * row[i]);
      weights += max(system.weights[i], -system.weights[i]);
    }
    const Doubles scale = max(*system.scale, -*system.scale);
    const auto safe = (trace * inverse_pivot * weights < kAmplification * std::sqrt(k_)) &
                      (trace < 1e20) & (trace > 1e-12) & (scale > 0) & (scale < 1e12);
    return (lanes_set(safe) | kAllLanes << lanes(bundle)) & kAllLanes;
  }

  // Each thread owns some pool rows and adds to them in the order of the queries, so the sums need
  // no lock and do not depend on the number of threads.
  void scatter(const RidgeOutputs& upstream, const double* adjoints, const float* brackets,
               const RidgeGradients& out) const {
    const int64_t count = problem_.queries.rows;
    const uint32_t owners = threads_for(out.pool ? count * k_ * (10.0 + width_ / 2) : 0);
    run_tasks(owners, owners, [&](int64_t owner) {
      for (int64_t q = 0; q < count; ++q) {
        const int64_t bundle = q / kDoubles, lane = q % kDoubles;
        const Lane weights(system_of(bundle).weights, lane);
        for (int64_t i = 0; i < k_; ++i) {
          const int64_t row = problem_.ids[q * k_ + i];
          const uint64_t hash = static_cast<uint32_t>(row / 16 * 2654435761u);
          if (static_cast<int64_t>(hash * owners >> 32) != owner) continue;
          const float w = weights[i];
          if (out.labels && upstream.y) out.labels[row] += w * upstream.y[q];
          if (!out.pool) continue;
          const float a = adjoints[(bundle * k_ + i) * kDoubles + lane];
          const float *along_a = brackets + 2 * q * width_, *along_w = along_a + width_;
          float* gradient = out.pool + row * width_;
          for_columns<Floats>(
              width_, ROMO_COLUMNS(c) {
                const Floats dx = upstream.x ? c.read(upstream.x + q * width_) : Floats{};
                c.write(gradient,
                        c.read(gradient) + w * (dx - c.read(along_a)) - a * c.read(along_w));
              });
        }
      }
    });
  }

  const RidgeProblem& problem_;
  const int64_t k_, width_;
  const bool affine_;
  const uint32_t first_try_;  // the lanes to try in float32
};

}  // namespace
}  // namespace romo::cpu
