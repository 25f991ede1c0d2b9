#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Resizes [N, C, H, W] to `size`, like at::upsample_bilinear2d() without aligned corners. Differentiable. Unlike that
/// function, it also works on a GPU if deterministic algorithms are required.
at::Tensor resize_bilinear(const at::Tensor& input, at::IntArrayRef size);

}  // namespace lockstep::ops
