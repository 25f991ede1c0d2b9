#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Turns the tuned kernels on or off. When they are off, every operation uses its plain ATen reference implementation.
/// The switch is process-wide; set it before computing.
void enable_tuned_kernels(bool enabled);
bool are_tuned_kernels_enabled();

/// Whether the tuned float32 kernels are enabled and support this tensor: float32 on the CPU, not empty, and without
/// autocast.
bool is_tuned_for(const at::Tensor& values);

/// Returns a pointer to the tensor's floats at `offset`, or null for an undefined tensor.
inline float* floats(const at::Tensor& values, int64_t offset = 0) {
  return values.defined() ? values.data_ptr<float>() + offset : nullptr;
}

/// Returns [N, C, ...] in channels-last layout (C innermost in memory), which the tuned kernels use. Copies only if
/// needed.
at::Tensor channels_innermost(const at::Tensor& values);

/// Allocates an uninitialised tensor in channels-last layout.
at::Tensor empty_channels_innermost(at::IntArrayRef sizes, const at::TensorOptions& options);

}  // namespace lockstep::ops
