#include "lib/families/volume/models/unet.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "lib/nn/blocks.h"

namespace lockstep::volume {

using nn::attach;

UNet::UNet(const UNetOptions& options) {
  const auto& stages = options.topology.stages;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const int64_t inputs = stage == 0 ? options.channels : options.widths.at(stage - 1);
    encoder_.push_back(
        add_block(fmt::format("encoder.stages.{}.0", stage), inputs, options.widths.at(stage), stages[stage]));
  }
  decoder_.resize(stages.size() - 1);
  for (size_t step = 0; step < decoder_.size(); ++step) {
    const size_t stage = decoder_.size() - 1 - step;
    const int64_t width = options.widths.at(stage);
    decoder_[stage].up = attach<nn::UpConvolution>(*this, fmt::format("decoder.transpconvs.{}", step),
                                                   options.widths.at(stage + 1), width, stages[stage + 1].stride);
    decoder_[stage].block =
        add_block(fmt::format("decoder.stages.{}", step), 2 * width, width, {{1, 1, 1}, stages[stage].kernel});
    decoder_[stage].head =
        attach<nn::Pointwise>(*this, fmt::format("decoder.seg_layers.{}", step), width, options.outputs, 3);
    decoder_[stage].head->bias.detach().zero_();
    if (stage >= options.heads) nn::freeze(*decoder_[stage].head);
  }
  for (const at::Tensor& weight : parameters()) {
    if (weight.dim() == 1) continue;
    const auto fan_in = static_cast<double>(weight[0].numel());
    weight.detach().normal_(0, std::sqrt(2 / (1 + ops::kLeakySlope * ops::kLeakySlope) / fan_in));
  }
}

UNet::Block UNet::add_block(const std::string& key, int64_t inputs, int64_t outputs, const Topology::Stage& stage) {
  Block block;
  nn::ConvolutionOptions options{.inputs = inputs,
                                 .outputs = outputs,
                                 .kernels = {stage.kernel.begin(), stage.kernel.end()},
                                 .strides = {stage.stride.begin(), stage.stride.end()}};
  for (size_t i = 0; i < block.size(); ++i) {
    block[i].convolution = attach<nn::Convolution>(*this, fmt::format("{}.convs.{}.conv", key, i), options);
    // The norm takes it away again, so it is only stored.
    block[i].convolution->register_parameter("bias", at::zeros({outputs}), /*requires_grad=*/false);
    block[i].norm = attach<nn::InstanceNorm>(*this, fmt::format("{}.convs.{}.norm", key, i), outputs);
    options.inputs = outputs;
    options.strides.clear();
  }
  return block;
}

at::Tensor UNet::run(const Block& block, at::Tensor features) {
  for (const Unit& unit : block)
    features = unit.norm->forward(unit.convolution->forward(features), nn::Activation::leaky_relu);
  return features;
}

std::vector<at::Tensor> UNet::forward(const at::Tensor& images, size_t heads) const {
  std::vector<at::Tensor> skips;
  skips.reserve(encoder_.size());
  at::Tensor features = images.to(options());
  for (const Block& block : encoder_) skips.push_back(features = run(block, features));
  std::vector<at::Tensor> logits(heads);
  for (size_t stage = decoder_.size(); stage-- > 0;) {
    const Level& level = decoder_[stage];
    features = run(level.block, level.up->forward(features, std::exchange(skips[stage], {})));
    if (stage < heads) logits[stage] = with_outputs_first(level.head->forward(features.movedim(1, -1)).to(options()));
  }
  return logits;
}

}  // namespace lockstep::volume
