#include "lib/families/volume/models/mamba.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/core/bytes.h"
#include "lib/nn/blocks.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/dense.h"

namespace lockstep::volume {

using nn::attach;
using ops::kScanStates;

MambaLayer::Direction::Direction(nn::Module& mamba, const std::string& suffix, int64_t channels, ops::TokenOrder order)
    : order_(order) {
  const int64_t inner = 2 * channels;
  const int64_t rank = divide_up(channels, 16);
  convolution_ = attach<nn::Convolution>(
      mamba, "conv1d" + suffix,
      nn::ConvolutionOptions{.inputs = inner, .outputs = inner, .kernel = 4, .axes = 1, .groups = inner, .bias = true});
  selection_ =
      attach<nn::RowLinear>(mamba, "x_proj" + suffix, inner, rank + int64_t{2} * kScanStates, /*has_bias=*/false);
  step_ = attach<nn::RowLinear>(mamba, "dt_proj" + suffix, rank, inner, /*has_bias=*/true);
  log_rates_ = mamba.register_parameter("A" + suffix + "_log",
                                        at::arange(1, kScanStates + 1, at::kFloat).log().repeat({inner, 1}));
  skip_ = mamba.register_parameter("D" + suffix, at::ones({inner}));
  // As in the published network, only the forward direction starts with small steps, and so with a long memory.
  if (suffix.empty()) step_->bias.detach().uniform_(std::log(0.001), std::log(0.1)).exp_().expm1_().log_();
}

at::Tensor MambaLayer::Direction::operator()(const at::Tensor& signal) const {
  const at::Tensor input = ops::causal_convolution(signal, convolution_->weight, convolution_->bias, order_);
  const std::vector<at::Tensor> selected =
      ops::linear(input, selection_->weight).split_with_sizes({step_->weight.size(1), int64_t{2} * kScanStates}, 2);
  return ops::selective_scan({.input = input,
                              .step = ops::linear(selected[0], step_->weight),
                              .selection = selected[1],
                              .rates = -log_rates_.exp(),
                              .skip = skip_,
                              .step_bias = step_->bias,
                              .order = order_});
}

MambaLayer::MambaLayer(int64_t channels, int slices) : norm_(attach<nn::RowNorm>(*this, "norm", channels)) {
  nn::Module& mamba = *attach<nn::Module>(*this, "mamba");
  in_ = attach<nn::RowLinear>(mamba, "in_proj", channels, 4 * channels, /*has_bias=*/false);
  directions_.emplace_back(mamba, "", channels, ops::TokenOrder{});
  directions_.emplace_back(mamba, "_b", channels, ops::TokenOrder{.is_reversed = true});
  directions_.emplace_back(mamba, "_s", channels, ops::TokenOrder{.runs = slices});
  out_ = attach<nn::RowLinear>(mamba, "out_proj", 2 * channels, channels, /*has_bias=*/false);
}

at::Tensor MambaLayer::forward(const at::Tensor& features) const {
  const at::Tensor voxels = features.movedim(1, -1);
  const at::Tensor tokens =
      norm_->forward(voxels.flatten(0, -2), /*relu=*/false).view({voxels.size(0), -1, voxels.size(-1)});
  const std::vector<at::Tensor> halves = in_->weight.chunk(2);
  const at::Tensor signal = ops::linear(tokens, halves[0]);
  at::Tensor sum = directions_[0](signal);
  for (size_t i = 1; i < directions_.size(); ++i) sum = sum + directions_[i](signal);
  const at::Tensor gate = ops::activate(ops::linear(tokens, halves[1]), nn::Activation::silu);
  return (voxels + ops::linear(sum * gate, out_->weight).view(voxels.sizes())).movedim(-1, 1);
}

}  // namespace lockstep::volume
