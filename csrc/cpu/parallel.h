// Runs tasks on torch's threads, so that the two never compete for cores.
#pragma once

#include <cstdint>
#include <functional>

namespace romo::cpu {

// The signatures of libtorch's stable torch_parallel_for and torch_get_num_threads.
using ParallelFor = int32_t (*)(int64_t begin, int64_t end, int64_t grain,
                                void (*body)(int64_t, int64_t, void*), void* context);
using CountThreads = int32_t (*)(uint32_t* count);

// Until this is called, and in a forked child, everything runs on the calling thread.
void use_threads(ParallelFor parallel_for, CountThreads count_threads);

// How many threads are worth waking for a job of about this many processor cycles.
int64_t threads_for(double cycles);

// Calls task(0) ... task(count - 1), each on whichever thread is free, and rethrows a failure.
void run_tasks(int64_t count, int64_t threads, const std::function<void(int64_t)>& task);

// Calls task(begin, end) on ranges that cover [0, count), given the cycles that an item takes.
void run_ranges(int64_t count, double cycles_each,
                const std::function<void(int64_t, int64_t)>& task);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace romo::cpu
