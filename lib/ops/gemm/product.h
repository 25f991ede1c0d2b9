#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Computes c = a * b, or c += a * b with `adds`, for float32 matrices on the CPU. Not differentiable. c must be
/// row-major. The result is bitwise identical for any number of threads.
void multiply(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds = false);

at::Tensor product(const at::Tensor& a, const at::Tensor& b);

/// Like multiply(transpose(a), b, c, adds), which is the gradient of a layer's weights. That result is small and its
/// sums are long, so the threads also divide the sums, and the rounding depends on the number of threads.
void sum_outer_products(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds = false);

/// Returns the result of sum_outer_products().
at::Tensor sum_of_outer_products(const at::Tensor& a, const at::Tensor& b);

}  // namespace lockstep::ops
