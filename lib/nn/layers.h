#pragma once

// Layers with PyTorch's parameter names. Models call these layers and never a kernel, so tuning a kernel changes no
// model.

#include <torch/nn/module.h>

#include <memory>

#include "lib/ops/batch_norm.h"
#include "lib/ops/batched_writes.h"
#include "lib/ops/convolution.h"
#include "lib/ops/pooling.h"

namespace lockstep::nn {

using Module = torch::nn::Module;
using ops::Activation;
using ops::PoolingWindow;

struct ConvolutionOptions {
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int axes = 2;
  int64_t groups = 1;
  bool bias = false;
  /// Kernel sizes and strides for each axis. If given, they override `kernel`, `stride` and `axes`.
  std::vector<int64_t> kernels;
  std::vector<int64_t> strides;
  bool pads = true;
};

/// A convolution that by default is padded so that stride 1 keeps the size. Without a bias it uses He (Kaiming) fan-out
/// initialisation; with a bias, PyTorch's default initialisation.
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

/// A transposed 3D convolution whose kernel size equals its stride. Its weights start at zero.
class UpConvolution : public Module {
 public:
  UpConvolution(int64_t inputs, int64_t outputs, at::IntArrayRef stride);
  /// Upsamples `input`, [N, inputs, z, y, x], to the spatial size of `skip`, and appends the channels of `skip`. The
  /// result is [N, outputs + channels of `skip`, spatial size of `skip`].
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

/// Batch norm. In training it normalises with the statistics of the micro-batch, combined over ranks if `peers` is set.
/// It never updates its running statistics itself. It adds the batch statistics to `observed`, which the trainer sums
/// over micro-batches and ranks and commits once per step.
class BatchNorm : public Module {
 public:
  static constexpr double kMomentum = 0.1;

  explicit BatchNorm(int64_t channels, double epsilon = 1e-5);

  /// Returns activation(norm(input) + residual), for an input [N, C, ...].
  at::Tensor forward(const at::Tensor& input, Activation activation = Activation::none,
                     const at::Tensor& residual = {});

  /// Records the [mean, unbiased variance] of an input of `n` samples, for a caller that folds this layer into another.
  void observe(const at::Tensor& statistics, int64_t n);
  double epsilon() const { return epsilon_; }
  bool uses_batch_statistics() const { return is_training() && !frozen; }

  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor num_batches_tracked;

  /// Accumulators that the trainer provides. Each forward pass with gradients adds N * [mean, variance] to `observed`,
  /// [2, C], and N to `observed_weight`, [1].
  at::Tensor observed;
  at::Tensor observed_weight;
  /// If it is set, those additions go through it, and the trainer flushes it after each forward pass.
  std::shared_ptr<ops::BatchedWrites> writes;
  /// The ranks that share batch statistics. The trainer sets it when train.sync_batch_norm is on.
  std::shared_ptr<const ops::NormPeers> peers;
  /// The weight of a step's statistics in the running statistics. The trainer reads it once, before the first step.
  double momentum = kMomentum;
  /// If it is true, the layer normalises with its running statistics in training too, and so leaves them unchanged.
  bool frozen = false;

 private:
  double epsilon_;
};

/// Instance norm with a learned scale and shift, and without running statistics.
class InstanceNorm : public Module {
 public:
  explicit InstanceNorm(int64_t channels);
  at::Tensor forward(const at::Tensor& input, Activation activation) const;

  at::Tensor weight;
  at::Tensor bias;
};

/// [N, C, spatial...] -> [N, C]
at::Tensor global_average(const at::Tensor& input);

/// Max pooling of [N, C, H, W].
at::Tensor max_pool(const at::Tensor& input, const PoolingWindow& window);

/// 3x3 average pooling of [N, C, H, W], with zero padding that counts in the average.
at::Tensor average_3x3(const at::Tensor& input, int64_t stride);

}  // namespace lockstep::nn
