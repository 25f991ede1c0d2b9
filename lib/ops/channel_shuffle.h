#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Computes the same as at::channel_shuffle(): it interleaves the `groups` groups of the channels of [N, C, ...].
/// Differentiable. The result has its channels innermost.
at::Tensor shuffle_channels(const at::Tensor& input, int64_t groups);
at::Tensor shuffle_channels_reference(const at::Tensor& input, int64_t groups);

}  // namespace lockstep::ops
