#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

enum class Distance { squared, plain };

/// For two batches of point clouds, the distance from each point to the nearest point of the other cloud.
/// Differentiable, with the matches held fixed; at a distance of 0 the gradient is 0.
struct Chamfer {
  /// `first` is [B, N, 3] and `second` is [B, M, 3].
  Chamfer(const at::Tensor& first, const at::Tensor& second, Distance distance = Distance::squared);

  /// The Chamfer distance, [B]: the sum of the mean distances in both directions.
  at::Tensor sum_of_means() const { return from_first.mean(1) + from_second.mean(1); }

  at::Tensor from_first;   ///< [B, N]
  at::Tensor from_second;  ///< [B, M]
};

}  // namespace lockstep::ops
