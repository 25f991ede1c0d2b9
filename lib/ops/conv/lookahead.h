#pragma once

#include <algorithm>
#include <cstdint>

namespace lockstep::ops {

/// Prefetches memory that a later copy or transform will need into the L2 cache, one part before each of the matrix
/// multiplications that run first. Those leave the memory bus idle, while the copy would otherwise just wait for
/// memory.
class Lookahead {
 public:
  Lookahead() = default;
  /// Prefetches nothing if `count` floats would not stay in the cache.
  Lookahead(const float* first, int64_t count, int64_t parts)
      : first_(first), count_(count <= kMostFloats ? count : 0), each_((count / kLine / parts + 1) * kLine) {}

  void fetch(int64_t part) const {
    for (int64_t i = part * each_; i < std::min(count_, (part + 1) * each_); i += kLine)
      __builtin_prefetch(first_ + i, /*for writing=*/0, /*locality=*/2);
  }

 private:
  static constexpr int64_t kLine = 16;
  static constexpr int64_t kMostFloats = 40 << 10;

  const float* first_ = nullptr;
  int64_t count_ = 0;
  int64_t each_ = 0;
};

}  // namespace lockstep::ops
