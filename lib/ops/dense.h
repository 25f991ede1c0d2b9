#pragma once

// Fully connected layers on the last axis, with what follows them in the same pass. All are differentiable.

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

struct DenseInputs {
  std::vector<at::Tensor> inputs;   ///< Each [B, ..., its channels]
  std::vector<at::Tensor> weights;  ///< For each input, [O, its channels]
  at::Tensor shift;                 ///< [O], or [B, O] for one of each sample
  double slope = 1;                 ///< Of the activation below zero: 0 is ReLU, and 1 is none.
};

/// activation(the sum of input * weight' + shift), as [B, ..., O].
at::Tensor dense(const DenseInputs& in);
at::Tensor dense_reference(const DenseInputs& in);

/// As at::linear(), which is its reference.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {});

struct MlpInputs {
  at::Tensor input;          ///< [rows, C]
  at::Tensor first_weight;   ///< [H, C]
  at::Tensor first_bias;     ///< [H]
  at::Tensor second_weight;  ///< [O, H]
  at::Tensor second_bias;    ///< [O]
};

/// Layer, ReLU, layer, for very many rows and weights that fit the cache. The tuned kernel, for H and O in multiples
/// of 16, never stores the hidden values: it makes them a tile at a time, and again in the backward pass.
at::Tensor narrow_mlp(const MlpInputs& in);
at::Tensor narrow_mlp_reference(const MlpInputs& in);

struct Moments {
  at::Tensor mean;        ///< float64 [C]
  at::Tensor covariance;  ///< float64 [C, C], biased
};

/// Of [rows, C]. The mean and variance of any layer's output follow from them.
Moments moments(const at::Tensor& input);
Moments moments_reference(const at::Tensor& input);

}  // namespace lockstep::ops
