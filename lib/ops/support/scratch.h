#pragma once

#include <cstdint>

#include "lib/core/aligned.h"

namespace lockstep::ops {

/// Working memory that a thread keeps from one kernel call to the next, as a `thread_local`. That thread touches it
/// first, so it lies in the thread's NUMA domain, and it is often still in the thread's cache.
class ThreadScratch {
 public:
  /// Returns room for `count` values, aligned to a cache line. The contents are unspecified, and earlier pointers
  /// become invalid.
  template <class T>
  T* room_for(int64_t count) {
    const size_t bytes = count * sizeof(T);
    if (memory_.size() < bytes) memory_ = Bytes(bytes);
    return reinterpret_cast<T*>(memory_.data());
  }

 private:
  using Bytes = std::vector<std::byte, LineAllocator<std::byte>>;
  Bytes memory_;
};

}  // namespace lockstep::ops
