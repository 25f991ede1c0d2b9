#pragma once

// Layers with PyTorch's parameter names. Models call these and never a kernel, so tuning edits no model.

#include <torch/nn/module.h>

#include <memory>

#include "lib/ops/batch_norm.h"
#include "lib/ops/convolution.h"

namespace lockstep::nn {

using Module = torch::nn::Module;
using ops::Activation;

struct ConvolutionOptions {
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int axes = 2;
  int64_t groups = 1;
  bool bias = false;
};

/// Padded so that stride 1 keeps the size. Initialised as He et al. do for the fan-out, or with a bias as PyTorch does.
class Convolution : public Module {
 public:
  explicit Convolution(const ConvolutionOptions& options);
  /// [N, inputs, spatial...] -> [N, outputs, spatial...]
  at::Tensor forward(const at::Tensor& input) const;

  at::Tensor weight;
  at::Tensor bias;

 private:
  ops::ConvolutionGeometry geometry_;
};

class Linear : public Module {
 public:
  Linear(int64_t inputs, int64_t outputs);
  /// [..., inputs] -> [..., outputs]
  at::Tensor forward(const at::Tensor& input) const;

  at::Tensor weight;
  at::Tensor bias;
};

/// In training it normalises by the micro-batch, with those of its peers if it has any, and never writes its running
/// statistics. It adds what it saw to `observed`, which the trainer sums over micro-batches and ranks and commits once
/// a step.
class BatchNorm : public Module {
 public:
  static constexpr double kMomentum = 0.1;

  explicit BatchNorm(int64_t channels, double epsilon = 1e-5);

  /// activation(norm(input) + residual), for [N, C, ...].
  at::Tensor forward(const at::Tensor& input, Activation activation = Activation::none,
                     const at::Tensor& residual = {});

  /// For a caller that folds this layer into another: notes [mean, unbiased variance] of an input [N, C, ...].
  void observe(const at::Tensor& statistics, int64_t n);
  double epsilon() const { return epsilon_; }

  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor num_batches_tracked;

  /// Views that the trainer sets. Each pass with gradients adds N * [mean, variance], as [2, C], and N, as [1].
  at::Tensor observed;
  at::Tensor observed_weight;
  /// The trainer sets it for train.sync_batch_norm.
  std::shared_ptr<const ops::NormPeers> peers;

 private:
  double epsilon_;
};

/// [N, C, spatial...] -> [N, C]
at::Tensor global_average(const at::Tensor& input);

}  // namespace lockstep::nn
