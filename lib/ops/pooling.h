#pragma once

// Pooling of [N, C, H, W] over square windows. Both functions are differentiable.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

struct PoolingWindow {
  int64_t size;
  int64_t stride;
  int64_t padding = 0;
};

/// Computes the same as at::max_pool2d(), which is its reference implementation. For the backward pass, the tuned
/// kernels store one byte for each output, where LibTorch stores eight.
at::Tensor max_pool(const at::Tensor& input, const PoolingWindow& window);

/// Computes the same as at::avg_pool2d(), which is its reference implementation. The padding counts in the average.
at::Tensor average_pool(const at::Tensor& input, const PoolingWindow& window);

}  // namespace lockstep::ops
