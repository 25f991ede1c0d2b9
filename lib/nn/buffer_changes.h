#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::nn {

/// Defers what forward passes do to buffers, for layers that write their buffers in place, as LibTorch's do. Each
/// micro-batch then starts from the same values, whichever rank it runs on, and the buffers move once a step.
/// No function waits for the GPU.
class BufferChanges {
 public:
  /// Tracks this buffer. A buffer that several layers share is tracked once.
  void add(const at::Tensor& buffer);
  bool contains(const at::Tensor& buffer) const;
  /// The number of elements of all tracked buffers.
  int64_t values() const;

  /// Remembers the buffers' present values.
  void save();
  /// Puts back the values of the last save(), if there was one.
  void restore() const;

  /// Adds `samples` times the changes since save() to `sums` [values()], and `samples` to `total_samples` [1].
  void record(int64_t samples, const at::Tensor& sums, const at::Tensor& total_samples) const;
  /// Adds the mean change, `sums` / `total_samples`, to the buffers, and nothing if `total_samples` is 0. The change of
  /// an integer buffer is rounded.
  void apply(const at::Tensor& sums, const at::Tensor& total_samples) const;

 private:
  std::vector<at::Tensor> buffers_;
  std::vector<at::Tensor> saved_;
};

}  // namespace lockstep::nn
