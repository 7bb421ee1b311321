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
#include <utility>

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
template <Similarity kSimilarity, class T>
Index* tree_if_faster(Rows pool, double spread) {
  constexpr int64_t kTypicalK = 10;
  auto* tree = new TreeIndex<kSimilarity, T>(pool, spread);
  if (tree->cycles(kTypicalK) < ScanIndex::cycles(pool.rows, pool.width, kTypicalK)) return tree;
  delete tree;
  return nullptr;
}

template <class T>
Index* tree_if_faster(Rows pool, Similarity similarity, double spread) {
  return similarity == Similarity::kRbf     ? tree_if_faster<Similarity::kRbf, T>(pool, spread)
         : similarity == Similarity::kInner ? tree_if_faster<Similarity::kInner, T>(pool, spread)
                                            : tree_if_faster<Similarity::kCosine, T>(pool, spread);
}

std::unique_ptr<Index> build_index(Rows pool, Similarity similarity) {
  const double spread = checked_spread(pool);
  Index* const tree = pool.width > kMaxTreeWidth ? nullptr
                      : pool.doubles             ? tree_if_faster<double>(pool, similarity, spread)
                                                 : tree_if_faster<float>(pool, similarity, spread);
  return std::unique_ptr<Index>(tree ? tree : new ScanIndex(pool, similarity, spread));
}

void ridge_forward(const RidgeProblem& problem, const RidgeOutputs& outputs) {
  RidgeKernel(problem).forward(outputs);
}

void ridge_backward(const RidgeProblem& problem, const RidgeOutputs& upstream,
                    const RidgeGradients& gradients) {
  RidgeKernel(problem).backward(upstream, gradients);
}

int64_t peak_operations(int64_t repeats) {
  constexpr int kWords = 128;
  alignas(64) uint32_t tile[2 * kWords * kTileQueries] = {}, block[kWords * kBlockRows] = {};
  for (int64_t i = 0; i < repeats; ++i) {
    asm volatile("" : : "r"(tile), "r"(block) : "memory");
    Words dots[kTileQueries][2];
    multiply_tile<ByteCodes>(tile, block, kWords, dots);
    asm volatile("" : : "r"(dots) : "memory");
  }
  return repeats * kTileQueries * kBlockRows * kWords * 8;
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
