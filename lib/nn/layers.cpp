#include "lib/nn/layers.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/ops/channel_affine.h"
#include "lib/ops/dense.h"
#include "lib/ops/join_blocks.h"
#include "lib/ops/lowered_weights.h"

namespace lockstep::nn {

Convolution::Convolution(const ConvolutionOptions& options) {
  std::vector<int64_t> sizes = options.kernels.empty() ? std::vector(options.axes, options.kernel) : options.kernels;
  geometry_ = {options.strides.empty() ? std::vector(sizes.size(), options.stride) : options.strides,
               {},
               std::vector(sizes.size(), options.dilation),
               options.groups};
  for (const int64_t kernel : sizes) geometry_.padding.push_back(options.pads ? options.dilation * (kernel / 2) : 0);
  const auto fan_out = static_cast<double>(options.outputs * c10::multiply_integers(sizes));
  sizes.insert(sizes.begin(), {options.outputs, options.inputs / options.groups});
  if (options.bias) {
    const double bound = 1 / std::sqrt(c10::multiply_integers(at::IntArrayRef(sizes).slice(1)));
    weight = register_parameter("weight", at::empty(sizes).uniform_(-bound, bound));
    bias = register_parameter("bias", at::empty({options.outputs}).uniform_(-bound, bound));
    return;
  }
  weight = register_parameter("weight", at::empty(sizes).normal_(0, std::sqrt(2 / fan_out)));
}

at::Tensor Convolution::forward(const at::Tensor& input) const {
  const at::Tensor output = ops::convolution(input, weight, geometry_);
  return bias.defined() ? (output.movedim(1, -1) + ops::lowered(bias).to(output.scalar_type())).movedim(-1, 1) : output;
}

UpConvolution::UpConvolution(int64_t inputs, int64_t outputs, at::IntArrayRef stride) {
  weight = register_parameter("weight", at::zeros({inputs, outputs, stride[0], stride[1], stride[2]}));
  bias = register_parameter("bias", at::zeros({outputs}));
}

// One matrix multiplication gives each input voxel's output block, and the concatenation moves the blocks into place.
at::Tensor UpConvolution::forward(const at::Tensor& input, const at::Tensor& skip) const {
  const at::Tensor filters = weight.movedim(1, -1);
  const at::Tensor blocks = ops::linear(input.movedim(1, -1), filters.flatten(1).t(),
                                        ops::lowered(bias).expand(filters.sizes().slice(1)).flatten())
                                .unflatten(4, filters.sizes().slice(1));
  return ops::join_blocks(blocks, skip);
}

Linear::Linear(int64_t inputs, int64_t outputs) {
  const double bound = 1 / std::sqrt(inputs);
  weight = register_parameter("weight", at::empty({outputs, inputs}).uniform_(-bound, bound));
  bias = register_parameter("bias", at::empty({outputs}).uniform_(-bound, bound));
}

at::Tensor Linear::forward(const at::Tensor& input) const { return ops::linear(input, weight, bias); }

BatchNorm::BatchNorm(int64_t channels, double epsilon) : epsilon_(epsilon) {
  weight = register_parameter("weight", at::ones({channels}));
  bias = register_parameter("bias", at::zeros({channels}));
  running_mean = register_buffer("running_mean", at::zeros({channels}));
  running_var = register_buffer("running_var", at::ones({channels}));
  num_batches_tracked = register_buffer("num_batches_tracked", at::zeros({}, at::kLong));
}

at::Tensor BatchNorm::forward(const at::Tensor& input, Activation activation, const at::Tensor& residual) {
  const ops::BatchNormInputs in{input, weight, bias, residual, activation, epsilon_, peers};
  if (!uses_batch_statistics()) return ops::batch_norm_inference(in, running_mean, running_var);
  const ops::BatchNormResult result = ops::batch_norm_training(in);
  if (input.numel() > 0) observe(result.statistics, input.size(0));
  return result.output;
}

void BatchNorm::observe(const at::Tensor& statistics, int64_t n) {
  // A pass without gradients only gathers global sums, and the same samples will come again.
  if (!observed.defined() || !at::GradMode::is_enabled()) return;
  ops::BatchedWrites at_once;
  ops::BatchedWrites& chosen = writes ? *writes : at_once;
  chosen.add(observed, statistics, static_cast<double>(n));
  chosen.add(observed_weight, static_cast<double>(n));
  at_once.flush();
}

InstanceNorm::InstanceNorm(int64_t channels) {
  weight = register_parameter("weight", at::ones({channels}));
  bias = register_parameter("bias", at::zeros({channels}));
}

at::Tensor InstanceNorm::forward(const at::Tensor& input, Activation activation) const {
  return ops::instance_norm({input, weight, bias, {}, activation});
}

at::Tensor global_average(const at::Tensor& input) { return ops::channel_mean_reference(input); }

at::Tensor max_pool(const at::Tensor& input, const PoolingWindow& window) { return ops::max_pool(input, window); }

// On CUDA with channels-last tensors, LibTorch's backward pass ignores the padding and gives wrong gradients.
at::Tensor average_3x3(const at::Tensor& input, int64_t stride) {
  if (input.is_cpu()) return ops::average_pool(input, {.size = 3, .stride = stride, .padding = 1});
  return at::avg_pool2d(at::constant_pad_nd(input, {1, 1, 1, 1}), /*kernel_size=*/3, stride);
}

}  // namespace lockstep::nn
