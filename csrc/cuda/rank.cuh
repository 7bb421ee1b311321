// Finds one query's answer in each block, by ranking in float64 the rows that floors leave in
// doubt.
//
// The k groups with the lowest floors give a row each, and those rows' worst rank is a bar. Then
// whatever could still pass the bar is ranked. Without floors, every row is.
#pragma once

#include "cuda/best_k.cuh"
#include "cuda/screen.cuh"

namespace romo::cuda {
namespace {

struct Request {
  const uint8_t* allowed;  // one per row, or null
  const int64_t* subset;   // or null: the rows to rank, when there are no floors
  int64_t subset_size;
  Rows queries;
  int64_t k;
  float* scores;    // queries x k
  int64_t* ids;     // queries x k
  int32_t* ranked;  // or null: for each query, how many rows the floors left
  unsigned* alarm;
};

struct RankingJob {
  Pool pool;
  Request request;
  Ranking ranking;
  Team team;
  Groups groups;
  const Floors* floors;  // queries x groups
  const Levels* levels;
  int32_t* waiting;   // queries x groups
  int capacity;       // of a BestK
  double* workspace;  // per query, a BestK's ranks and the query; null to use shared memory
};

// The block's query, and its rows' exact ranks. A query that is not finite ties with every row.
template <class T>
class Ranker {
 public:
  __device__ Ranker(const RankingJob& job, double* values) : job_(job), values_(values) {
    const Rows query = job.request.queries.slice(blockIdx.x, 1);
    bool bad = false;
    share<4>(query.width, [&](int c) {
      const double x = values[c] = query.doubles ? query.row<double>(0)[c] : query.row<float>(0)[c];
      bad |= !isfinite(static_cast<float>(x));
    });
    finite = !__syncthreads_or(bad);
    if (!finite && threadIdx.x == 0) atomicAdd(job.request.alarm, 1);
    if (job.ranking.similarity != Similarity::kCosine) return;
    __shared__ double inverse;
    if (warp() == 0) {  // alone, so that the sum does not depend on the block's size
      const auto add = [&](int c, double total) { return fma(values[c], values[c], total); };
      const double squared = Team{kWarp}.fold(query.width, add);
      if (lane() == 0) inverse = inverse_length(squared);
    }
    __syncthreads();
    inverse_length_ = inverse;
  }

  // Offers the ranks of row_at(0), ..., row_at(count - 1), if they are there and allowed, and
  // sorts.
  template <class RowAt>
  __device__ void rank(int count, RowAt row_at, BestK& best) const {
    const uint8_t* const allowed = job_.request.allowed;
    for (int done = 0, end; done < count; done = end) {
      end = done + min(count - done, best.room());
      job_.team.share(done, end, [&](int i) {
        const uint32_t row = i < end ? row_at(i) : -1;
        const bool counts = row < job_.pool.rows.rows && (!allowed || allowed[row]);
        const double key = key_of(counts ? row : 0, counts && finite ? job_.pool.rows.width : 0);
        if (!counts || job_.team.member() > 0) return;
        best.offer(job_.ranking.rank(finite ? key : 0.0, int64_t{row}));
      });
      best.collect(end == count);
    }
  }

  bool finite;

 private:
  __device__ double key_of(int64_t number, int columns) const {
    const T* const row = static_cast<const T*>(job_.pool.rows.data) + number * job_.pool.rows.width;
    if (job_.ranking.similarity == Similarity::kRbf) {
      return job_.team.fold(columns, [&](int c, double total) {
        const double gap = values_[c] - __ldg(row + c);
        return fma(gap, gap, total);
      });
    }
    const bool cosine = job_.ranking.similarity == Similarity::kCosine;
    const double scale = cosine ? job_.pool.inverse_lengths[number] * inverse_length_ : 1;
    return -scale * job_.team.fold(columns, [&](int c, double total) {
      return fma(values_[c], double{__ldg(row + c)}, total);
    });
  }

  const RankingJob& job_;
  const double* const values_;
  double inverse_length_ = 0;
};

// The rows that wait to be ranked: single ones from the front of a list, whole groups from its end.
class Shortlist {
 public:
  __device__ explicit Shortlist(const RankingJob& job)
      : groups_(job.groups),
        floors_(job.floors + int64_t{blockIdx.x} * groups_.count),
        list_(job.waiting + int64_t{blockIdx.x} * groups_.count) {}

  // Chooses the best row of about k groups.
  __device__ void choose_best(int k) {
    float lowest = INFINITY;
    share<8>(groups_.count,
             [&](int group) { lowest = fminf(lowest, __ldg(&floors_[group].lowest)); });
    cut_ = cut_for(ordered<uint32_t>(lowest), k);
    choose([&](Floors floors) { return was_best(floors) ? kOne : kNone; });
  }

  // Chooses the other rows whose levels could be at most this.
  __device__ void choose_rest(float level) {
    const float bar = groups_.marked_ceiling(level);
    choose([&](Floors floors) {
      return floors.second <= bar ? kAll : floors.lowest <= bar && !was_best(floors) ? kOne : kNone;
    });
  }

  __device__ int size() const { return singles_ + wholes_ * groups_.members; }

  // Or -1, for a row that was among the best.
  __device__ int row(int i) const {
    if (i < singles_) return list_[i];
    const int group = list_[groups_.count - 1 - (i - singles_) / groups_.members];
    const int member = (i - singles_) % groups_.members;
    const Floors floors = floors_[group];
    const bool again = was_best(floors) && member == groups_.member(floors.lowest);
    return again ? -1 : groups_.row(group, member);
  }

 private:
  enum Choice { kNone, kOne, kAll };

  __device__ bool was_best(Floors floors) const { return ordered<uint32_t>(floors.lowest) <= cut_; }

  template <class Choose>
  __device__ void choose(Choose choice_for) {
    constexpr int kAtOnce = 4;  // loads in flight
    __shared__ int singles, wholes;
    if (threadIdx.x == 0) singles = wholes = 0;
    __syncthreads();
    for (int first = threadIdx.x; first < groups_.count; first += kAtOnce * blockDim.x) {
      Floors floors[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        floors[i] = floors_[min(first + i * static_cast<int>(blockDim.x), groups_.count - 1)];
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int group = first + i * blockDim.x;
        const Choice choice = group < groups_.count ? choice_for(floors[i]) : kNone;
        if (choice == kAll) list_[groups_.count - 1 - atomicAdd(&wholes, 1)] = group;
        if (choice != kOne) continue;
        list_[atomicAdd(&singles, 1)] = groups_.row(group, groups_.member(floors[i].lowest));
      }
    }
    __syncthreads();
    singles_ = singles, wholes_ = wholes;
  }

  const Groups& groups_;
  const Floors* const floors_;
  int32_t* const list_;
  uint32_t cut_ = 0;
  int singles_ = 0, wholes_ = 0;
};

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 1) rank(const __grid_constant__ RankingJob job) {
  const Request& request = job.request;
  const int64_t q = blockIdx.x, k = request.k;
  double* const memory = job.workspace ? job.workspace + q * (job.capacity + request.queries.width)
                                       : shared_memory<double>();
  BestK best(memory, k, job.capacity);
  const Ranker<T> ranker(job, memory + job.capacity);

  const bool screened = job.groups.count > 0 && ranker.finite;
  const int64_t* const subset = request.subset;
  const auto unscreened = [&](int i) -> int { return subset ? subset[i] : i; };
  Shortlist list(job);
#pragma unroll 1  // one copy of the code is fetched sooner
  for (int round = 0; round < 1 + screened; ++round) {
    if (screened && round == 0) list.choose_best(k);
    if (round == 1) {
      const double key = job.ranking.key_above(best.worst);
      list.choose_rest(best.worst == kNoRank ? INFINITY : job.levels[q].ceiling(key));
    }
    const int count = screened ? list.size() : subset ? request.subset_size : job.pool.rows.rows;
    ranker.rank(count, [&](int i) { return screened ? list.row(i) : unscreened(i); }, best);
  }
  if (request.ranked && threadIdx.x == 0) request.ranked[q] = list.size();

  for (int i = threadIdx.x; i < k; i += blockDim.x) {
    request.scores[q * k + i] = ranker.finite ? job.ranking.score(best.ranks[i]) : NAN;
    request.ids[q * k + i] = job.pool.ids[job.ranking.id(best.ranks[i])];
  }
}

}  // namespace
}  // namespace romo::cuda
