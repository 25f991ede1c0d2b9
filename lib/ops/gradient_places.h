#pragma once

// Lets a kernel write a parameter's gradient where the reducer would copy it to. Main thread only.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// `place` has the parameter's sizes and strides.
void offer_gradient_place(const at::Tensor& parameter, const at::Tensor& place);
void withdraw_gradient_places();

/// The place on offer, once; else new memory. Either is laid out like `weight`.
at::Tensor take_gradient_place(const at::Tensor& weight);

}  // namespace lockstep::ops
