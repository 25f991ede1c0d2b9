#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Computes c = a * b, or c += a * b with `adds`, for float32 matrices on the CPU. Not differentiable. c must be
/// row-major. The result is bitwise identical for any number of threads.
void multiply(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds = false);

at::Tensor product(const at::Tensor& a, const at::Tensor& b);

}  // namespace lockstep::ops
