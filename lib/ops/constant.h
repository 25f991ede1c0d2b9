#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

/// A few numbers of a family's settings as a tensor [size], made at the first call and kept for good. Unlike
/// at::tensor(), later calls do not wait for the GPU, so they may be in a captured step. Do not write to it.
at::Tensor constant(const std::vector<double>& values, const at::TensorOptions& options);

}  // namespace lockstep::ops
