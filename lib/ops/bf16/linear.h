#pragma once

// The passes of dense.h's layers in bfloat16. `factors` alternates between an input, [B, ..., C_i] in float32 or
// bfloat16, and its float32 weight, [O, C_i].

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops::bf16 {

/// Returns bfloat16 [B, ..., O]. `shift` is contiguous float32 [O] or [B, O], or undefined.
at::Tensor linear(at::TensorList factors, const at::Tensor& shift, float slope);

/// Returns the gradient of each `wanted` factor, in that factor's type, from the gradient before the activation.
std::vector<at::Tensor> linear_gradients(at::TensorList factors, const std::vector<bool>& wanted,
                                         const at::Tensor& gradient);

}  // namespace lockstep::ops::bf16
