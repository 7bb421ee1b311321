// Compiled once per instruction set, with ROMO_TARGET naming it and ROMO_FEATURES describing it.
//
// The features are switched on by a pragma, after the library headers. A compiler flag would also
// apply to the inline functions in those headers, and the linker could then pick, say, the AVX-512
// copy of one for all callers. Everything after the pragma is private to this file or always
// inlined.
#include "cpu/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <type_traits>

#include "cpu/buffer.h"
#include "cpu/parallel.h"

#if ROMO_X86_BITS
#include <immintrin.h>
#elif ROMO_NEON
#include <arm_neon.h>
#endif

#define ROMO_EXPAND(macro, ...) macro(__VA_ARGS__)
#define ROMO_TEXT(...) #__VA_ARGS__
#define ROMO_PRAGMA(...) _Pragma(ROMO_TEXT(__VA_ARGS__))
#define ROMO_JOIN(a, b) a##b

#if defined(ROMO_FEATURES) && defined(__clang__)
ROMO_PRAGMA(clang attribute push(__attribute__((target(ROMO_FEATURES))), apply_to = function))
#elif defined(ROMO_FEATURES)
ROMO_PRAGMA(GCC target(ROMO_FEATURES))
#endif

#include "cpu/forest.h"
#include "cpu/product_kernel.h"
#include "cpu/ridge.h"
#include "cpu/scan_index.h"
#include "cpu/tracker.h"
#include "cpu/tree_index.h"

namespace romo::cpu {
namespace {

// A tree, unless trying it shows that a scan would be faster.
template <Similarity kSimilarity>
Index* tree_if_faster(Matrix pool, const Ranking& ranking) {
  constexpr int64_t kTypicalK = 10;
  auto* tree = new TreeIndex<kSimilarity>(pool, ranking);
  if (tree->cycles(kTypicalK) < ScanIndex::cycles(pool.rows, pool.width, kTypicalK)) return tree;
  delete tree;
  return nullptr;
}

std::unique_ptr<Index> build_index(Matrix pool, Similarity similarity, double sigma) {
  const double pool_spread = spread(pool);
  if (sigma == 0) sigma = pool_spread;
  const Ranking ranking(similarity, sigma, pool.rows);
  std::unique_ptr<Index> index;
  if (pool.width <= kMaxTreeWidth) {
    index.reset(similarity == Similarity::kRbf ? tree_if_faster<Similarity::kRbf>(pool, ranking)
                : similarity == Similarity::kInner
                    ? tree_if_faster<Similarity::kInner>(pool, ranking)
                    : tree_if_faster<Similarity::kCosine>(pool, ranking));
  }
  if (!index) index.reset(new ScanIndex(pool, ranking, pool_spread));
  index->rows = pool.rows;
  index->width = pool.width;
  index->sigma = sigma;
  return index;
}

void ridge_forward(const RidgeProblem& problem, const RidgeOutputs& outputs) {
  RidgeKernel(problem).forward(outputs);
}

void ridge_backward(const RidgeProblem& problem, const RidgeOutputs& upstream,
                    const RidgeGradients& gradients) {
  RidgeKernel(problem).backward(upstream, gradients);
}

int64_t peak_operations(int64_t repeats) {
  constexpr int kPairs = 128;
  alignas(64) int16_t codes[kTileQueries * 2 * kPairs] = {};
  alignas(64) int32_t block[kPairs * kBlockRows] = {};
  const uint32_t terms[kBlockRows] = {};
  for (int64_t i = 0; i < repeats; ++i) {
    asm volatile("" : : "r"(codes), "r"(block) : "memory");
    Floats dots[kTileQueries][2];
    multiply_tile(codes, terms, block, terms, kPairs, dots);
    asm volatile("" : : "r"(dots) : "memory");
  }
  return repeats * kTileQueries * kBlockRows * kPairs * 4;
}

}  // namespace

extern const Kernels ROMO_EXPAND(ROMO_JOIN, ROMO_TARGET, _kernels){
    ROMO_EXPAND(ROMO_TEXT, ROMO_TARGET),
    product_forward,
    product_backward,
    forest_predict,
    build_index,
    ridge_forward,
    ridge_backward,
    peak_operations};

}  // namespace romo::cpu

#if defined(ROMO_FEATURES) && defined(__clang__)
#pragma clang attribute pop
#endif
