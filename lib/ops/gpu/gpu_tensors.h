#pragma once

// What the GPU kernels need of their tensors.

#include <ATen/core/Tensor.h>

#include "lib/ops/gpu/gpu_support.h"
#include "lib/ops/gpu/number_type.h"

namespace lockstep::ops {

/// Whether the tuned kernels are enabled, and `values` is a tensor of a kernels::NumberType on a GPU that is not empty.
bool has_gpu_type(const at::Tensor& values);

kernels::NumberType number_type(const at::Tensor& values);

/// Returns `values` in channels-last layout and aligned for wide loads, or an undefined tensor if it is undefined.
/// Copies only if needed.
at::Tensor for_wide_loads(const at::Tensor& values);

/// Whether two tensors of one shape have their values in the same order in memory.
bool have_same_layout(const at::Tensor& one, const at::Tensor& other);

/// Returns null for an undefined tensor.
template <class T = void>
T* address_of(const at::Tensor& values) {
  return values.defined() ? static_cast<T*>(values.data_ptr()) : nullptr;
}

/// For trials: float64 values on the CPU that look random. They lie between -2 and 2, and bfloat16 holds them exactly.
at::Tensor trial_values(at::IntArrayRef sizes, int64_t salt);

/// For trials: whether `found` differs from `exact` by at most `tolerance` times the largest exact value.
bool is_within(double tolerance, const at::Tensor& found, const at::Tensor& exact);

}  // namespace lockstep::ops
