#pragma once

// Operations on runs of consecutive rows of unequal length. The references pad them; the tuned kernels do not. All are
// differentiable.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// From `lengths`, int64 [segments] on the CPU and all above 0, to what the others take as `segments`: int64
/// [segments, the longest], with each one's rows and then -1.
at::Tensor segment_table(const at::Tensor& lengths);

/// [rows, C] -> [segments, C]
at::Tensor segment_max(const at::Tensor& values, const at::Tensor& segments);
at::Tensor segment_max_reference(const at::Tensor& values, const at::Tensor& segments);

/// Scaled dot-product attention within each segment: queries, keys and values side by side, [rows, 3 C], to [rows, C].
at::Tensor segment_attention(const at::Tensor& packed, const at::Tensor& segments, int64_t heads);
at::Tensor segment_attention_reference(const at::Tensor& packed, const at::Tensor& segments, int64_t heads);

}  // namespace lockstep::ops
