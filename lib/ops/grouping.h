#pragma once

// Operations on groups of points, such as each point's neighbours. All are differentiable.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

struct GroupInputs {
  at::Tensor values;      ///< [B, N, C]
  at::Tensor indices;     ///< int64 [B, G, K], each below N
  at::Tensor per_group;   ///< [B, G, C], or undefined
  at::Tensor per_member;  ///< [B, G, K, C], or undefined
  /// Lets the CPU kernel round the result to bfloat16 if `values` and `per_member` have that type.
  bool may_be_bf16 = false;
};

/// Returns values[b, indices[b, g, k]] + per_group[b, g] + per_member[b, g, k], as [B, G, K, C] and by default in
/// at least float32. In float32, a point's gradients are added in the order of the indices, on any device and with any
/// number of threads.
at::Tensor group(const GroupInputs& in);
at::Tensor group_reference(const GroupInputs& in);

/// Each channel's mean of `values` over a group, weighted by the softmax of `logits`: [B, G, K, C] -> [B, G, C].
at::Tensor softmax_pool(const at::Tensor& logits, const at::Tensor& values);
at::Tensor softmax_pool_reference(const at::Tensor& logits, const at::Tensor& values);

}  // namespace lockstep::ops
