#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// c = a * b, or with `adds` c += a * b, for float32 matrices on the CPU; not differentiable. The rows of c lie
/// outermost. The bits do not depend on the number of threads.
void multiply(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds = false);

at::Tensor product(const at::Tensor& a, const at::Tensor& b);

}  // namespace lockstep::ops
