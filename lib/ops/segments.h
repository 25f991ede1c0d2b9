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

/// Linear maps of each row with its segment's maximum appended. That half is multiplied once a segment.
struct AppendedMaximum {
  at::Tensor values;  ///< [rows, C]
  at::Tensor segments;
  at::Tensor owners;   ///< int64 [rows]: each row's segment.
  at::Tensor weights;  ///< [maps, outputs, 2 C]
  at::Tensor biases;   ///< [maps, outputs]
};

/// [rows, outputs] for each map.
std::vector<at::Tensor> linear_with_maximum(const AppendedMaximum& in);
std::vector<at::Tensor> linear_with_maximum_reference(const AppendedMaximum& in);

/// Scaled dot-product attention within each segment: queries, keys and values side by side, [rows, 3 C], to [rows, C].
at::Tensor segment_attention(const at::Tensor& packed, const at::Tensor& segments, int64_t heads);
at::Tensor segment_attention_reference(const at::Tensor& packed, const at::Tensor& segments, int64_t heads);

}  // namespace lockstep::ops
