#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// Finishes a transposed convolution whose kernel equals its stride, and concatenates a skip connection. `blocks` is
/// [N, z, y, x, kz, ky, kx, C], and `skip` is [N, S, z * kz, y * ky, x * kx]. Returns [N, C + S, ...] with the channels
/// innermost. It is differentiable.
at::Tensor join_blocks(const at::Tensor& blocks, const at::Tensor& skip);
at::Tensor join_blocks_reference(const at::Tensor& blocks, const at::Tensor& skip);

}  // namespace lockstep::ops
