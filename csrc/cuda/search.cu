// Exact top-K search: code the queries, screen the pool, and rank what is left. A small problem is
// one launch, of the last step alone. romo_fast/retrieval/cuda_plan.py divides the work.
#include "cuda/rank.cuh"

namespace romo::cuda {
namespace {

struct Plan {
  int64_t slices;    // of the screen, or 0 to go without one
  int64_t parts;     // see Screening
  int64_t threads;   // that rank for one query
  int64_t capacity;  // of a BestK
};

// What passes from launch to launch, carved out of one allocation.
class Scratch {
 public:
  Scratch(const Plan& plan, int64_t batch, int64_t width, int64_t planes, char* memory)
      : memory_(memory), ranking_bytes(8 * (plan.capacity + width)) {
    const int64_t coded = plan.slices ? 32 * ceil_div(batch, 32) : 0;
    queries = {nullptr, take<Code>(coded), planes, ceil_div(width, kTileColumns)};
    queries.shares = take<TileShare>(coded / kTileRows * queries.shares_per_tile_row());
    levels = take<Levels>(coded);
    floors = take<Floors>(batch * 8 * plan.slices);
    waiting = take<int32_t>(batch * 8 * plan.slices);
    if (ranking_bytes > kSharedBytes) workspace = take<double>(batch * ranking_bytes / 8);
  }

 private:
  template <class T>
  T* take(int64_t count) {
    const int64_t at = bytes;
    bytes += 128 * ceil_div(count * sizeof(T), 128);
    return memory_ ? reinterpret_cast<T*>(memory_ + at) : nullptr;
  }

  char* const memory_;

 public:
  const int64_t ranking_bytes;  // of each query's workspace
  int64_t bytes = 0;
  Tiles queries;
  Levels* levels;
  Floors* floors;
  int32_t* waiting;
  double* workspace = nullptr;
};

struct Sizing {
  Plan plan;
  int64_t batch, width, planes;
  int64_t* bytes;
};

const char* size_scratch(const Sizing& sizing, cudaStream_t) {
  *sizing.bytes = Scratch(sizing.plan, sizing.batch, sizing.width, sizing.planes, nullptr).bytes;
  return nullptr;
}

struct Search {
  Pool pool;
  Plan plan;
  Request request;
  char* scratch;
};

const char* search(const Search& arguments, cudaStream_t stream) {
  const auto& [pool, plan, request, memory] = arguments;
  const int64_t batch = request.queries.rows, rows = pool.rows.rows, width = pool.rows.width;
  const Similarity similarity = pool.frame.framing.similarity;
  const Scratch scratch(plan, batch, width, pool.tiles.planes, memory);
  const Groups groups(rows, plan.slices);

  if (plan.slices) {
    const Coding coding{pool.frame, request.queries, 0, scratch.queries, nullptr, scratch.levels};
    if (auto error = code(coding, stream)) return error;
    const Screening screening{pool.tiles, scratch.queries, int(rows),
                              int(batch), request.allowed, float(pool.error),
                              groups,     int(plan.parts), scratch.floors};
    const auto run = similarity == Similarity::kInner ? screen_as<Similarity::kInner>
                                                      : screen_as<Similarity::kRbf>;
    if (auto error = run(screening, stream)) return error;
  }
  const RankingJob job{pool,
                       request,
                       {similarity, pool.sigma, rows},
                       team_for(width),
                       groups,
                       scratch.floors,
                       scratch.levels,
                       scratch.waiting,
                       int(plan.capacity),
                       scratch.workspace};
  const Grid grid{batch, plan.threads, scratch.workspace ? 0 : scratch.ranking_bytes};
  return launch(pool.rows.doubles ? rank<double> : rank<float>, grid, stream, job);
}

}  // namespace
}  // namespace romo::cuda

ROMO_ENTRY(romo_code, code)
ROMO_ENTRY(romo_size_scratch, size_scratch)
ROMO_ENTRY(romo_search, search)
