// The CPU kernels' interface. kernels.cpp implements it once, and is compiled per instruction set.
// Bad values (NaN, an id out of range) throw std::invalid_argument.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/views.h"
#include "cpu/learner_problems.h"

namespace romo::cpu {

// The rows that a search may return, of which there must be k.
struct Filter {
  const uint8_t* allowed = nullptr;  // per row, or null for all. It must leave out removed rows
  // Per row, or null: how many removals had been made once it was removed. Another thread may be
  // removing more, and `removals` keeps those out of this search.
  const uint32_t* removed_at = nullptr;
  uint32_t removals = 0;
  int64_t count = 0;  // of the rows that pass, if `allowed` is given

  ROMO_SHARED bool any() const { return allowed || removed_at; }
  ROMO_SHARED bool passes(int64_t row) const {
    return (!allowed || allowed[row]) & (!removed_at || removed_at[row] > removals);
  }
};

struct Search {
  Rows queries;
  int64_t k;
  double sigma = 0;       // of the RBF kernel, or 0 for plain distances
  int64_t ranked_as = 0;  // keys are rounded as in a pool of this many rows, if that is more
  Filter filter = {};
};

// Each is queries x k.
struct Answer {
  float* scores;
  int64_t* ids;
  double* keys;  // or null
};

// An immutable copy of a pool, arranged for search. Any number of threads may share one.
class Index {
 public:
  virtual ~Index() = default;
  virtual void search(const Search& search, const Answer& answer) const = 0;
  virtual void copy_rows(void* out) const = 0;
  virtual int64_t bytes() const = 0;
  virtual std::string layout() const = 0;
  // A view that is faster for queries that lie near the last call's; null if there is none.
  virtual std::unique_ptr<Index> tracker() const { return nullptr; }

  int64_t rows = 0, width = 0;
  bool doubles = false;
  double spread = 0;  // the root mean square distance of the rows from their mean, or 1
};

struct Kernels {
  const char* name;
  void (*product_forward)(const ProductProblem& problem);
  // `upstream` is shaped like the covariances, and `gradients` is members x rows x width x 3.
  void (*product_backward)(const ProductProblem& problem, const double* upstream,
                           double* gradients);
  void (*forest_predict)(const ForestProblem& problem);
  std::unique_ptr<Index> (*build_index)(Rows pool, Similarity similarity);
  void (*ridge_forward)(const RidgeProblem& problem, const RidgeOutputs& outputs);
  void (*ridge_backward)(const RidgeProblem& problem, const RidgeOutputs& upstream,
                         const RidgeGradients& gradients);
  // Does nothing but the scan's arithmetic, in registers, and returns how many operations it did.
  int64_t (*peak_operations)(int64_t repeats);
};

// The builds that this processor can run, fastest first.
std::vector<const Kernels*> supported_kernels();

}  // namespace romo::cpu
