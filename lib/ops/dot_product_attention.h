#pragma once

// The products of attention layers. All functions are differentiable.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

struct DotProductAttention {
  at::Tensor queries;  ///< [B, heads, L, D]
  at::Tensor keys;     ///< [B, heads, S, D]
  at::Tensor values;   ///< [B, heads, S, E]
  at::Tensor bias;     ///< Is added to the scores, and broadcasts to [B, heads, L, S]. It may be undefined.
  double scale = 1;
};

/// Returns softmax(queries * transpose(keys) * scale + bias) * values, as [B, heads, L, E]. A query whose scores are
/// all minus infinity gives zeros. The tuned kernel never stores the scores: it computes them a few queries at a time,
/// and again in the backward pass.
at::Tensor dot_product_attention(const DotProductAttention& in);
at::Tensor dot_product_attention_reference(const DotProductAttention& in);

/// Computes the same as at::matmul(), which is its reference implementation. The tuned kernel is for many small
/// matrices, and reads them in place.
at::Tensor batched_product(const at::Tensor& left, const at::Tensor& right);

}  // namespace lockstep::ops
