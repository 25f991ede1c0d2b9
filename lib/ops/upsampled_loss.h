#pragma once

// Bilinear upsampling and cross-entropy as one operation, which never stores the logits at full size.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

constexpr uint8_t kIgnoredLabel = 255;

/// logits [N, K, h, w], resized without aligning corners to labels, uint8 [N, H, W], which are below K or ignored.
/// Returns the sum over the pixels that are not ignored. Differentiable, and the same bits at every run.
at::Tensor upsampled_cross_entropy(const at::Tensor& logits, const at::Tensor& labels);
at::Tensor upsampled_cross_entropy_reference(const at::Tensor& logits, const at::Tensor& labels);

}  // namespace lockstep::ops
