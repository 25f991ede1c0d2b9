#pragma once

// Batch norm, the residual addition and the activation, fused into one operation. Done separately, they would need
// twice the memory traffic.

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>

#include "lib/ops/activation.h"

namespace lockstep::ops {

/// The ranks with which a batch norm shares its statistics. All of them must run the same norms in the same order.
struct NormPeers {
  /// Sums a contiguous tensor on the input's device over the ranks, in place. Collective. Each forward or backward pass
  /// calls it once.
  std::function<void(const at::Tensor&)> sum;
  /// False on a rank that has no samples, and computes on a placeholder only to join the collectives. Its gradients are
  /// zero.
  bool contributes = true;
};

struct BatchNormInputs {
  at::Tensor input;     ///< [N, C, ...]
  at::Tensor weight;    ///< [C]
  at::Tensor bias;      ///< [C]
  at::Tensor residual;  ///< The same shape as the input, or undefined.
  Activation activation = Activation::none;
  double epsilon = 1e-5;
  std::shared_ptr<const NormPeers> peers;  ///< Null if the statistics are those of this input alone.
};

struct BatchNormResult {
  at::Tensor output;
  at::Tensor statistics;  ///< [2, C]: the mean and the unbiased variance. No gradient.
};

/// Normalises with the batch statistics of this input and its peers. Differentiable. Collective if there are peers.
BatchNormResult batch_norm_training(const BatchNormInputs& in);
BatchNormResult batch_norm_training_reference(const BatchNormInputs& in);

/// Returns `values`, for a second consumer such as a shortcut. If they are the output of a norm on a GPU, its backward
/// pass adds the two consumers' gradients as it reads them, which saves autograd a pass over the memory.
at::Tensor for_second_use(const at::Tensor& values);

/// The reference implementation of synchronised batch norm, without the residual and the activation. Collective.
BatchNormResult batch_norm_among_peers(const BatchNormInputs& in);

/// Normalises each sample with its own statistics. Differentiable. `peers` does not apply.
at::Tensor instance_norm(const BatchNormInputs& in);
at::Tensor instance_norm_reference(const BatchNormInputs& in);

/// Normalises each of `groups` groups of channels of each sample with its own statistics. Differentiable. `peers` does
/// not apply.
at::Tensor group_norm(const BatchNormInputs& in, int64_t groups);
at::Tensor group_norm_reference(const BatchNormInputs& in, int64_t groups);

/// Normalises with the given mean and variance, each [C]. Differentiable.
at::Tensor batch_norm_inference(const BatchNormInputs& in, const at::Tensor& mean, const at::Tensor& variance);
at::Tensor batch_norm_inference_reference(const BatchNormInputs& in, const at::Tensor& mean,
                                          const at::Tensor& variance);

}  // namespace lockstep::ops
