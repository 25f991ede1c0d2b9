#pragma once

// Bilinear upsampling and cross-entropy as one operation, which never stores the logits at full size.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

constexpr uint8_t kIgnoredLabel = 255;

/// Resizes `logits`, [N, K, h, w], to the size of `labels`, uint8 [N, H, W], with align_corners=false. Each label is
/// below K or is kIgnoredLabel. Returns the cross-entropy summed over the pixels that are not ignored. Differentiable,
/// and bitwise reproducible.
at::Tensor upsampled_cross_entropy(const at::Tensor& logits, const at::Tensor& labels);
at::Tensor upsampled_cross_entropy_reference(const at::Tensor& logits, const at::Tensor& labels);

}  // namespace lockstep::ops
