#pragma once

// Fully connected layers on the last axis, fused with their bias and activation. All are differentiable.

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

struct DenseInputs {
  std::vector<at::Tensor> inputs;   ///< Input i is [B, ..., C_i].
  std::vector<at::Tensor> weights;  ///< Weight i is [O, C_i].
  at::Tensor shift;                 ///< The bias: [O], or [B, O] for a different bias in each sample.
  double slope = 1;                 ///< The activation's slope below zero: 0 is ReLU, and 1 is no activation.
};

/// Returns activation(sum over i of inputs[i] * transpose(weights[i]) + shift), as [B, ..., O].
at::Tensor dense(const DenseInputs& in);
at::Tensor dense_reference(const DenseInputs& in);

/// Computes the same as at::linear(), which is its reference implementation.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {});

struct MlpInputs {
  at::Tensor input;          ///< [rows, C]
  at::Tensor first_weight;   ///< [H, C]
  at::Tensor first_bias;     ///< [H]
  at::Tensor second_weight;  ///< [O, H]
  at::Tensor second_bias;    ///< [O]
};

/// Linear layer, ReLU, linear layer, for very many rows and weights that fit in the cache. The tuned kernel, which
/// needs H and O to be multiples of 16, never stores the hidden activations: it computes them one tile at a time, and
/// again in the backward pass.
at::Tensor narrow_mlp(const MlpInputs& in);
at::Tensor narrow_mlp_reference(const MlpInputs& in);

struct Moments {
  at::Tensor mean;        ///< float64 [C]
  at::Tensor covariance;  ///< float64 [C, C], biased
};

/// Returns the mean and covariance of the rows of `input`, [rows, C]. They determine the mean and variance of any
/// linear layer's output.
Moments moments(const at::Tensor& input);
Moments moments_reference(const at::Tensor& input);

}  // namespace lockstep::ops
