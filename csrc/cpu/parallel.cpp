#include "cpu/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <stdexcept>

namespace romo::cpu {
namespace {

constexpr double kCyclesWorthAThread = 15000;
constexpr int64_t kRangesPerThread = 8;

ParallelFor torch_parallel_for = nullptr;
CountThreads torch_count_threads = nullptr;

struct Queue {
  const int64_t count;
  const std::function<void(int64_t)>& task;
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};
};

// Torch's own chunks are static, so each of its threads takes tasks from a shared queue instead.
void drain(int64_t, int64_t, void* context) {
  Queue& queue = *static_cast<Queue*>(context);
  try {
    for (int64_t i; !queue.failed && (i = queue.next++) < queue.count;) queue.task(i);
  } catch (...) {
    if (!queue.failed.exchange(true)) queue.failure = std::current_exception();
  }
}

}  // namespace

void use_threads(ParallelFor parallel_for, CountThreads count_threads) {
  torch_parallel_for = parallel_for;
  torch_count_threads = count_threads;
  // OpenMP's threads do not survive a fork, and the child would wait for them forever.
  pthread_atfork(nullptr, nullptr, [] { torch_count_threads = nullptr; });
}

int64_t threads_for(double cycles) {
  uint32_t available = 1;
  if (torch_count_threads && cycles >= 2 * kCyclesWorthAThread) torch_count_threads(&available);
  return static_cast<int64_t>(std::clamp<double>(cycles / kCyclesWorthAThread, 1, available));
}

void run_tasks(int64_t count, int64_t threads, const std::function<void(int64_t)>& task) {
  Queue queue{count, task};
  threads = std::min(threads, count);
  if (threads <= 1) {
    drain(0, 1, &queue);
  } else if (torch_parallel_for(0, threads, 1, drain, &queue) != 0) {
    throw std::runtime_error("torch could not run its threads");
  }
  if (queue.failure) std::rethrow_exception(queue.failure);
}

void run_ranges(int64_t count, double cycles_each,
                const std::function<void(int64_t, int64_t)>& task) {
  const int64_t threads = threads_for(count * cycles_each);
  const int64_t ranges = std::min(count, threads == 1 ? 1 : threads * kRangesPerThread);
  run_tasks(ranges, threads,
            [&](int64_t i) { task(count * i / ranges, count * (i + 1) / ranges); });
}

}  // namespace romo::cpu
