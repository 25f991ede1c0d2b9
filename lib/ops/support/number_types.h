#pragma once

// For kernels that serve both float32 and bfloat16 tensors.

#include <ATen/core/Tensor.h>

#include "lib/ops/bf16/numbers.h"

namespace lockstep::ops {

/// Whether the tuned CPU kernels are enabled, and `values` is a float32 or bfloat16 tensor on the CPU that is not
/// empty.
bool has_tuned_type(const at::Tensor& values);

/// Whether a matrix multiplication of `values` takes the tuned bfloat16 kernels: has_tuned_type(), under autocast to
/// bfloat16.
bool multiplies_in_bf16(const at::Tensor& values);

inline bool is_bf16(const at::Tensor& values) { return values.scalar_type() == at::kBFloat16; }

/// Returns a pointer to the tensor's values at `offset`, or null for an undefined tensor. T is float or simd::Bf16.
template <class T>
T* values_of(const at::Tensor& values, int64_t offset = 0) {
  if (!values.defined()) return nullptr;
  TORCH_INTERNAL_ASSERT(values.element_size() == sizeof(T));
  return static_cast<T*>(values.data_ptr()) + offset;
}

/// Calls body.operator()<T>(), where T is simd::Bf16 for a bfloat16 tensor, and otherwise float.
template <class Body>
decltype(auto) with_type_of(const at::Tensor& values, const Body& body) {
  return is_bf16(values) ? body.template operator()<simd::Bf16>() : body.template operator()<float>();
}

}  // namespace lockstep::ops
