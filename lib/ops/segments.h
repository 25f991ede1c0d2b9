#pragma once

// Operations on segments: ranges of consecutive rows, of unequal length. The reference implementations pad the
// segments; the tuned kernels do not. All are differentiable.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Builds the `segments` argument of the functions below from `lengths`, which is int64 [segments] on the CPU with all
/// values above 0. Returns int64 [segments, longest segment]: each segment's row indices, padded with -1.
at::Tensor segment_table(const at::Tensor& lengths);

/// The maximum over the rows of each segment: [rows, C] -> [segments, C].
at::Tensor segment_max(const at::Tensor& values, const at::Tensor& segments);
at::Tensor segment_max_reference(const at::Tensor& values, const at::Tensor& segments);

/// The inputs of linear layers that take each row concatenated with its segment's maximum. The half with the maximum is
/// multiplied only once per segment.
struct AppendedMaximum {
  at::Tensor values;  ///< [rows, C]
  at::Tensor segments;
  at::Tensor owners;   ///< int64 [rows]: each row's segment.
  at::Tensor weights;  ///< [maps, outputs, 2 C]
  at::Tensor biases;   ///< [maps, outputs]
};

/// Returns [rows, outputs] for each of the linear layers.
std::vector<at::Tensor> linear_with_maximum(const AppendedMaximum& in);
std::vector<at::Tensor> linear_with_maximum_reference(const AppendedMaximum& in);

/// Scaled dot-product attention within each segment. `packed` is [rows, 3 * C], with queries, keys and values side by
/// side. Returns [rows, C].
at::Tensor segment_attention(const at::Tensor& packed, const at::Tensor& segments, int64_t heads);
at::Tensor segment_attention_reference(const at::Tensor& packed, const at::Tensor& segments, int64_t heads);

}  // namespace lockstep::ops
