#pragma once

// Layers that apply the same function to every point. They keep the weight shapes and names of PyTorch's convolutions
// with kernel size 1, but take channels-last input, [B, ..., C], which makes each a plain matrix multiplication.

#include "lib/nn/layers.h"
#include "lib/ops/dense.h"

namespace lockstep::nn {

/// Values for `slope`, the activation's slope below zero.
constexpr double kLinear = 1;
constexpr double kRelu = 0;

class Pointwise : public Module {
 public:
  /// The weight has the shape [outputs, inputs], followed by `axes` dimensions of size 1.
  Pointwise(int64_t inputs, int64_t outputs, int axes = 1);

  /// `shared`, [B, C'], holds extra input channels that are equal for all points of a sample. It is multiplied once per
  /// sample instead of once per point.
  at::Tensor forward(const at::Tensor& input, double slope = kLinear, const at::Tensor& shared = {}) const;
  /// Returns the arguments that forward() would pass to ops::dense(), for a caller that adds to them.
  ops::DenseInputs prepare(const at::Tensor& input, double slope, const at::Tensor& shared) const;

  at::Tensor matrix() const { return weight.flatten(1); }

  at::Tensor weight;
  at::Tensor bias;
};

/// Pointwise layer, ReLU, pointwise layer. The layers are named "mlp.0" and "mlp.2".
class Mlp : public Module {
 public:
  Mlp(int64_t inputs, int64_t hidden, int64_t outputs);
  at::Tensor forward(const at::Tensor& input, const at::Tensor& shared = {}) const {
    return second_->forward(first_->forward(input, kRelu, shared));
  }

 private:
  std::shared_ptr<Pointwise> first_;
  std::shared_ptr<Pointwise> second_;
};

/// Pointwise layer, batch norm, ReLU, pointwise layer, named "0", "1" and "3". The weights are shaped as for Conv2d.
class NormalisedMlp : public Module {
 public:
  NormalisedMlp(int64_t inputs, int64_t hidden, int64_t outputs);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  /// The forward pass for [rows, inputs], with the batch norm folded into the first layer. That is possible because the
  /// norm's statistics follow from the mean and covariance of the input.
  at::Tensor forward_folded(const at::Tensor& rows) const;

  std::shared_ptr<Pointwise> first_;
  std::shared_ptr<BatchNorm> norm_;
  std::shared_ptr<Pointwise> second_;
};

}  // namespace lockstep::nn
