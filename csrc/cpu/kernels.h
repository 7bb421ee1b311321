// The CPU kernels' interface. kernels.cpp implements it once, and is compiled per instruction set.
// Bad values (NaN, an id out of range) throw std::invalid_argument.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/views.h"
#include "cpu/learner_problems.h"

namespace romo::cpu {

// An immutable copy of a pool, arranged for search. Any number of threads may share one.
class Index {
 public:
  virtual ~Index() = default;
  virtual void search(const SearchRequest& request) const = 0;
  virtual void copy_pool(float* out) const = 0;
  virtual int64_t bytes() const = 0;
  virtual const char* layout() const = 0;
  // A view that is faster for queries that lie near the last call's; null if there is none.
  virtual std::unique_ptr<Index> tracker() const { return nullptr; }

  int64_t rows = 0, width = 0;
  double sigma = 0;
};

struct Kernels {
  const char* name;
  void (*product_forward)(const ProductProblem& problem);
  // `upstream` is shaped like the covariances, and `gradients` is members x rows x width x 3.
  void (*product_backward)(const ProductProblem& problem, const double* upstream,
                           double* gradients);
  void (*forest_predict)(const ForestProblem& problem);
  // A sigma of 0 asks for the pool's spread.
  std::unique_ptr<Index> (*build_index)(Matrix pool, Similarity similarity, double sigma);
  void (*ridge_forward)(const RidgeProblem& problem, const RidgeOutputs& outputs);
  void (*ridge_backward)(const RidgeProblem& problem, const RidgeOutputs& upstream,
                         const RidgeGradients& gradients);
  // Does nothing but the scan's arithmetic, in registers, and returns how many operations it did.
  int64_t (*peak_operations)(int64_t repeats);
};

// The builds that this processor can run, fastest first.
std::vector<const Kernels*> supported_kernels();

}  // namespace romo::cpu
