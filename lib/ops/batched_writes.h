#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

/// Collects small copies and additions on a GPU, and does many of them in one kernel. A write happens at some time
/// between its call and the next flush(), and its tensors must not be changed or read in between. Two destinations
/// must be the same or not overlap. Writes on the CPU happen at once. Nothing here is differentiable.
class BatchedWrites {
 public:
  /// to = from. An undefined `from` counts as zero.
  void assign(const at::Tensor& to, const at::Tensor& from);
  /// to += scale * from
  void add(const at::Tensor& to, const at::Tensor& from, double scale = 1);
  /// to += constant
  void add(const at::Tensor& to, double constant);

  void flush();

  struct Write {
    at::Tensor to;
    at::Tensor from;  ///< If it is undefined, all its values are 1.
    double scale = 1;
    bool adds = false;
  };

 private:
  /// Returns false if the caller must write instead.
  bool postpone(const Write& write);

  std::vector<Write> waiting_;
};

}  // namespace lockstep::ops
