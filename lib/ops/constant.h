#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

/// Returns a few numbers, such as a family's settings, as a one-dimensional tensor that is cached permanently at the
/// first call. Unlike at::tensor(), later calls do not wait for the GPU, so they can be captured in a CUDA graph. Do
/// not write to the result.
at::Tensor constant(const std::vector<double>& values, const at::TensorOptions& options);

}  // namespace lockstep::ops
