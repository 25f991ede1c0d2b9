#pragma once

// Lets a kernel write a parameter's gradient directly into the reducer's buffer, which saves a copy. Main thread only.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Offers `place` as the destination of the parameter's gradient. It must have the parameter's sizes and strides.
void offer_gradient_place(const at::Tensor& parameter, const at::Tensor& place);
void withdraw_gradient_places();

/// Returns the tensor offered for `weight`, only once, and otherwise a new tensor. Both have the layout of `weight`.
at::Tensor take_gradient_place(const at::Tensor& weight);

}  // namespace lockstep::ops
