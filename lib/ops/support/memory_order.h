#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace lockstep::ops {

/// The permutation that puts a tensor's first axes into the order that they have in memory. An operation that treats
/// those axes alike can then read a transposed tensor without copying it.
class MemoryOrder {
 public:
  /// Sorts the first `sorted_axes` axes by falling stride, and leaves the others in their places.
  MemoryOrder(at::IntArrayRef strides, int64_t sorted_axes) : axes_(strides.size()) {
    std::iota(axes_.begin(), axes_.end(), 0);
    std::stable_sort(axes_.begin(), axes_.begin() + sorted_axes,
                     [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  }
  MemoryOrder(const at::Tensor& values, int64_t sorted_axes) : MemoryOrder(values.strides(), sorted_axes) {}

  at::Tensor apply(const at::Tensor& values) const {
    return std::ranges::is_sorted(axes_) ? values : values.permute(axes_);
  }

  at::Tensor undo(const at::Tensor& values) const {
    if (std::ranges::is_sorted(axes_)) return values;
    std::vector<int64_t> inverse(axes_.size());
    for (int64_t i = 0; i < std::ssize(axes_); ++i) inverse[axes_[i]] = i;
    return values.permute(inverse);
  }

 private:
  std::vector<int64_t> axes_;
};

}  // namespace lockstep::ops
