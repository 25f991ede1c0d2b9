#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

enum class Distance { squared, plain };

/// From each point of two batches of clouds to the nearest of the other. Differentiable, with the matches held fixed;
/// at a distance of 0 the gradient is 0.
struct Chamfer {
  /// [B, N, 3] and [B, M, 3]
  Chamfer(const at::Tensor& first, const at::Tensor& second, Distance distance = Distance::squared);

  /// The two directions' means, added: [B].
  at::Tensor sum_of_means() const { return from_first.mean(1) + from_second.mean(1); }

  at::Tensor from_first;   ///< [B, N]
  at::Tensor from_second;  ///< [B, M]
};

}  // namespace lockstep::ops
