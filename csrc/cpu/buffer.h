#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace romo::cpu {

// An uninitialised array that starts on a cache line. A large one asks for huge pages, which makes
// both filling it and reading scattered rows from it faster.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t count) : bytes_(count * sizeof(T)) {
    constexpr size_t kHugePage = 2 << 20;
    const size_t alignment = bytes_ >= 2 * kHugePage ? kHugePage : 64;
    memory_.reset(std::malloc(bytes_ + alignment));
    if (!memory_) throw std::bad_alloc();
    const auto address = reinterpret_cast<uintptr_t>(memory_.get());
    data_ = reinterpret_cast<T*>((address + alignment - 1) & ~(alignment - 1));
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(data_, bytes_, MADV_HUGEPAGE);
#endif
  }

  T* at(int64_t i) const { return data_ + i; }
  T& operator[](int64_t i) const { return data_[i]; }
  int64_t bytes() const { return bytes_; }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  std::unique_ptr<void, Free> memory_;
  T* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace romo::cpu
