#pragma once

// Layers that treat each point alike. They keep the shapes and keys of PyTorch's convolutions of kernel 1, but take
// their channels last, [B, ..., C], which makes each a plain matrix product.

#include "lib/nn/layers.h"
#include "lib/ops/dense.h"

namespace lockstep::nn {

/// Slopes of the activation below zero.
constexpr double kLinear = 1;
constexpr double kRelu = 0;

class Pointwise : public Module {
 public:
  /// The weight is [outputs, inputs] and `axes` ones.
  Pointwise(int64_t inputs, int64_t outputs, int axes = 1);

  /// `shared`, [B, C'], stands for further channels that all points of a sample have alike; it is multiplied once.
  at::Tensor forward(const at::Tensor& input, double slope = kLinear, const at::Tensor& shared = {}) const;
  /// The same before it is computed, for a caller that adds to it.
  ops::DenseInputs prepare(const at::Tensor& input, double slope, const at::Tensor& shared) const;

  at::Tensor matrix() const { return weight.flatten(1); }

  at::Tensor weight;
  at::Tensor bias;
};

/// Layer, ReLU, layer, as "mlp.0" and "mlp.2".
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

/// Layer, batch norm, ReLU, layer, as "0", "1" and "3", with weights of two axes.
class NormalisedMlp : public Module {
 public:
  NormalisedMlp(int64_t inputs, int64_t hidden, int64_t outputs);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  /// [rows, inputs]. The norm's statistics follow from the input's, so it can be folded into the first layer.
  at::Tensor forward_folded(const at::Tensor& rows) const;

  std::shared_ptr<Pointwise> first_;
  std::shared_ptr<BatchNorm> norm_;
  std::shared_ptr<Pointwise> second_;
};

}  // namespace lockstep::nn
