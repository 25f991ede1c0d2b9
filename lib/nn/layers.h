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
  /// By axis, in the place of `kernel`, `stride` and `axes`.
  std::vector<int64_t> kernels;
  std::vector<int64_t> strides;
  bool pads = true;
};

/// Padded, unless told otherwise, so that stride 1 keeps the size. Initialised as He et al. do for the fan-out, or with
/// a bias as PyTorch does.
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

/// A transposed 3D convolution whose kernel is its stride. Its weights start at zero.
class UpConvolution : public Module {
 public:
  UpConvolution(int64_t inputs, int64_t outputs, at::IntArrayRef stride);
  /// [N, inputs, z, y, x] -> [N, outputs and then the channels of `skip`, the size of `skip`]
  at::Tensor forward(const at::Tensor& input, const at::Tensor& skip) const;

  at::Tensor weight;
  at::Tensor bias;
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

/// Affine, and without running statistics.
class InstanceNorm : public Module {
 public:
  explicit InstanceNorm(int64_t channels);
  at::Tensor forward(const at::Tensor& input, Activation activation) const;

  at::Tensor weight;
  at::Tensor bias;
};

/// [N, C, spatial...] -> [N, C]
at::Tensor global_average(const at::Tensor& input);

/// Of [N, C, H, W], padded with zeros that count.
at::Tensor average_3x3(const at::Tensor& input, int64_t stride);

}  // namespace lockstep::nn
