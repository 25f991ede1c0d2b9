#pragma once

// Batch norm, the sum with a shortcut, and the activation, as one operation: apart, they cross memory twice as often.

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>

namespace lockstep::ops {

enum class Activation { none, relu, leaky_relu };
constexpr double kLeakySlope = 0.01;

/// The ranks with which a batch norm shares its statistics. All must pass through the same norms in the same order.
struct NormPeers {
  /// Collective: adds up a contiguous tensor on the input's device, in place. Each pass calls it once.
  std::function<void(const at::Tensor&)> sum;
  /// False on a rank that has no samples, and computes on a stand-in only to keep in step. Its gradients are zero.
  bool contributes = true;
};

struct BatchNormInputs {
  at::Tensor input;     ///< [N, C, ...]
  at::Tensor weight;    ///< [C]
  at::Tensor bias;      ///< [C]
  at::Tensor residual;  ///< Like the input, or undefined.
  Activation activation = Activation::none;
  double epsilon = 1e-5;
  std::shared_ptr<const NormPeers> peers;  ///< Null if the statistics are those of this input alone.
};

struct BatchNormResult {
  at::Tensor output;
  at::Tensor statistics;  ///< [2, C]: the mean and the unbiased variance. No gradient.
};

/// With the statistics of this input and its peers'; differentiable.
BatchNormResult batch_norm_training(const BatchNormInputs& in);
BatchNormResult batch_norm_training_reference(const BatchNormInputs& in);

/// The reference where there are peers, without residual and activation.
BatchNormResult batch_norm_among_peers(const BatchNormInputs& in);

/// Each sample with statistics of its own; differentiable. It has no peers.
at::Tensor instance_norm(const BatchNormInputs& in);
at::Tensor instance_norm_reference(const BatchNormInputs& in);

/// With given statistics, each [C].
at::Tensor batch_norm_inference(const BatchNormInputs& in, const at::Tensor& mean, const at::Tensor& variance);
at::Tensor batch_norm_inference_reference(const BatchNormInputs& in, const at::Tensor& mean,
                                          const at::Tensor& variance);

}  // namespace lockstep::ops
