#pragma once

// The bicubic patch on which a point's children lie.

#include <ATen/core/Tensor.h>

namespace lockstep::points {

enum class Basis {
  per_point,  ///< u^a * v^b of the child's own u and v.
  released,   ///< As in the authors' code, which mixes in other points and samples of the batch.
};

/// Computes the height of each child, [B, N, r], from its place on the patch, [B, N, r, 2], and its parent's
/// coefficients, [B, N, 16].
at::Tensor heights_on_patch(const at::Tensor& uv, const at::Tensor& coefficients, Basis basis);

/// Rotates offsets, [B, N, r, 3], from each point's local frame into the cloud's coordinates. Two vectors, [B, N, 6],
/// span each local frame.
at::Tensor out_of_frames(const at::Tensor& local, const at::Tensor& vectors);

}  // namespace lockstep::points
