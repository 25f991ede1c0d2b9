#pragma once

// What follows a convolution or a linear layer if there is no norm, in one pass: a bias, a layer scale, stochastic
// depth, the gate of squeeze-and-excitation, a residual and the activation. All functions are differentiable.

#include <ATen/core/Tensor.h>

#include "lib/ops/activation.h"

namespace lockstep::ops {

/// All tensors but the input may be undefined.
struct AffineInputs {
  at::Tensor input;     ///< [N, C, ...]
  at::Tensor scale;     ///< [C], or [N, C] for a different scale in each sample.
  at::Tensor shift;     ///< [C]
  at::Tensor residual;  ///< The same shape as the input.
  Activation activation = Activation::none;
};

/// Returns activation(input * scale + shift + residual), in the wider of the input's and the residual's types.
at::Tensor channel_affine(const AffineInputs& in);
at::Tensor channel_affine_reference(const AffineInputs& in);

/// Applies the activation to a tensor of any shape, and keeps its layout.
at::Tensor activate(const at::Tensor& values, Activation activation);
at::Tensor activate_reference(const at::Tensor& values, Activation activation);

/// Averages [N, C, ...] to [N, C].
at::Tensor channel_mean(const at::Tensor& input);
at::Tensor channel_mean_reference(const at::Tensor& input);

}  // namespace lockstep::ops
