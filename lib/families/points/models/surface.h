#pragma once

// The bicubic patch on which a point's children lie.

#include <ATen/core/Tensor.h>

namespace lockstep::points {

enum class Basis {
  per_point,  ///< u^a * v^b of the child's own u and v.
  released,   ///< As the authors' code computes it, from other points and samples of the batch.
};

/// The height of each child, [B, N, r], from its place on the patch, [B, N, r, 2], and its parent's coefficients,
/// [B, N, 16].
at::Tensor heights_on_patch(const at::Tensor& uv, const at::Tensor& coefficients, Basis basis);

/// Turns [B, N, r, 3] from the frames that two vectors span, [B, N, 6], into the cloud's.
at::Tensor out_of_frames(const at::Tensor& local, const at::Tensor& vectors);

}  // namespace lockstep::points
