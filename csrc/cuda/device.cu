// What the host needs of a device besides launches.
//
// A kernel cannot raise. When it meets a bad value it adds to the device's *alarm*, a counter in
// the host's memory. So checking a call costs a wait, and neither a launch nor a copy.
#include "cuda/launch.cuh"

namespace romo::cuda {
namespace {

struct Description {
  unsigned* alarm;  // never freed, since a captured graph may hold its address
  int64_t multiprocessors;
};

const char* describe(Description* const& out, cudaStream_t) {
  int device = 0, count = 0;
  if (auto error = message(cudaGetDevice(&device))) return error;
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  void* alarm = nullptr;
  if (auto error = message(cudaHostAlloc(&alarm, 64, cudaHostAllocMapped))) return error;
  *out = {static_cast<unsigned*>(alarm), count};
  *out->alarm = 0;
  return nullptr;
}

const char* wait(const int64_t&, cudaStream_t stream) {
  return message(cudaStreamSynchronize(stream));
}

}  // namespace
}  // namespace romo::cuda

ROMO_ENTRY(romo_describe, describe)
ROMO_ENTRY(romo_wait, wait)
