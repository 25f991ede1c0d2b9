#pragma once

// Batch norm, the sum with a shortcut, and the activation, as one operation: apart, they cross memory twice as often.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

enum class Activation { none, relu };

struct BatchNormInputs {
  at::Tensor input;     ///< [N, C, ...]
  at::Tensor weight;    ///< [C]
  at::Tensor bias;      ///< [C]
  at::Tensor residual;  ///< Like the input, or undefined.
  Activation activation = Activation::none;
  double epsilon = 1e-5;
};

struct BatchNormResult {
  at::Tensor output;
  at::Tensor statistics;  ///< [2, C]: the mean and the unbiased variance. No gradient.
};

/// With the statistics of this input; differentiable.
BatchNormResult batch_norm_training(const BatchNormInputs& in);
BatchNormResult batch_norm_training_reference(const BatchNormInputs& in);

/// With given statistics, each [C].
at::Tensor batch_norm_inference(const BatchNormInputs& in, const at::Tensor& mean, const at::Tensor& variance);
at::Tensor batch_norm_inference_reference(const BatchNormInputs& in, const at::Tensor& mean,
                                          const at::Tensor& variance);

}  // namespace lockstep::ops
