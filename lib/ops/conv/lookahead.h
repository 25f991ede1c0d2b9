#pragma once

#include <algorithm>
#include <cstdint>

namespace lockstep::ops {

/// Brings memory that a copy or transform will need into the second-level cache, a part before each of the products
/// that come first: they leave the way to memory idle, and the others would only wait for it.
class Lookahead {
 public:
  Lookahead() = default;
  /// Does nothing for more floats than would stay there.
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
