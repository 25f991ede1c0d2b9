#include "lib/nn/layers.h"

#include <ATen/ATen.h>

#include <cmath>

namespace lockstep::nn {

Convolution::Convolution(const ConvolutionOptions& options) {
  const auto each_axis = [&](int64_t value) { return std::vector<int64_t>(options.axes, value); };
  geometry_ = {each_axis(options.stride), each_axis(options.dilation * (options.kernel / 2)),
               each_axis(options.dilation), options.groups};
  std::vector<int64_t> sizes = each_axis(options.kernel);
  sizes.insert(sizes.begin(), {options.outputs, options.inputs / options.groups});
  if (options.bias) {
    const double bound = 1 / std::sqrt(c10::multiply_integers(at::IntArrayRef(sizes).slice(1)));
    weight = register_parameter("weight", at::empty(sizes).uniform_(-bound, bound));
    bias = register_parameter("bias", at::empty({options.outputs}).uniform_(-bound, bound));
    return;
  }
  const double fan_out = static_cast<double>(options.outputs) * std::pow(options.kernel, options.axes);
  weight = register_parameter("weight", at::empty(sizes).normal_(0, std::sqrt(2 / fan_out)));
}

at::Tensor Convolution::forward(const at::Tensor& input) const {
  const at::Tensor output = ops::convolution(input, weight, geometry_);
  return bias.defined() ? (output.movedim(1, -1) + bias.to(output.scalar_type())).movedim(-1, 1) : output;
}

Linear::Linear(int64_t inputs, int64_t outputs) {
  const double bound = 1 / std::sqrt(inputs);
  weight = register_parameter("weight", at::empty({outputs, inputs}).uniform_(-bound, bound));
  bias = register_parameter("bias", at::empty({outputs}).uniform_(-bound, bound));
}

at::Tensor Linear::forward(const at::Tensor& input) const { return at::linear(input, weight, bias); }

BatchNorm::BatchNorm(int64_t channels, double epsilon) : epsilon_(epsilon) {
  weight = register_parameter("weight", at::ones({channels}));
  bias = register_parameter("bias", at::zeros({channels}));
  running_mean = register_buffer("running_mean", at::zeros({channels}));
  running_var = register_buffer("running_var", at::ones({channels}));
  num_batches_tracked = register_buffer("num_batches_tracked", at::zeros({}, at::kLong));
}

at::Tensor BatchNorm::forward(const at::Tensor& input, Activation activation, const at::Tensor& residual) {
  const ops::BatchNormInputs in{input, weight, bias, residual, activation, epsilon_, peers};
  if (!is_training()) return ops::batch_norm_inference(in, running_mean, running_var);
  const ops::BatchNormResult result = ops::batch_norm_training(in);
  if (input.numel() > 0) observe(result.statistics, input.size(0));
  return result.output;
}

void BatchNorm::observe(const at::Tensor& statistics, int64_t n) {
  // A pass without gradients only gathers global sums, and the same samples will come again.
  if (!observed.defined() || !at::GradMode::is_enabled()) return;
  observed.add_(statistics, n);
  observed_weight.add_(n);
}

// Averaged as [N, positions, C], so that the gradient too has its channels innermost.
at::Tensor global_average(const at::Tensor& input) { return input.movedim(1, -1).flatten(1, -2).mean(1); }

}  // namespace lockstep::nn
