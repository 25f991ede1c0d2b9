#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Off, every operation takes its plain ATen reference. Process-wide; set it before computing.
void enable_tuned_kernels(bool enabled);
bool are_tuned_kernels_enabled();

/// Whether the tuned CPU kernels are on and serve this tensor: float32, not empty, and not about to be lowered.
bool is_tuned_for(const at::Tensor& values);

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& values, int64_t offset = 0) {
  return values.defined() ? values.data_ptr<float>() + offset : nullptr;
}

/// [N, C, ...] with C innermost in memory, the layout that the tuned kernels work in. Copies only if it must.
at::Tensor channels_innermost(const at::Tensor& values);

/// A new tensor in that layout.
at::Tensor empty_channels_innermost(at::IntArrayRef sizes, const at::TensorOptions& options);

}  // namespace lockstep::ops
