#include "lib/nn/blocks.h"

#include <fmt/format.h>

namespace lockstep::nn {

void attach_module(Module& owner, const std::string& key, const std::shared_ptr<Module>& layer) {
  const size_t dot = key.find('.');
  if (dot == std::string::npos) {
    owner.register_module(key, layer);
    return;
  }
  const std::string first = key.substr(0, dot);
  if (!owner.named_children().contains(first)) owner.register_module(first, std::make_shared<Module>());
  attach_module(*owner.named_children()[first], key.substr(dot + 1), layer);
}

void freeze(Module& module) {
  for (const at::Tensor& parameter : module.parameters()) parameter.set_requires_grad(false);
}

ResidualBlock::ResidualBlock(const std::vector<ConvolutionOptions>& chain, int64_t stride, bool zero_init_residual) {
  for (size_t i = 1; i <= chain.size(); ++i) {
    units_.emplace_back(*this, fmt::format("conv{}", i), fmt::format("bn{}", i), chain[i - 1]);
  }
  if (zero_init_residual) units_.back().norm->weight.detach().zero_();
  const ConvolutionOptions projection{
      .inputs = chain.front().inputs, .outputs = chain.back().outputs, .stride = stride};
  if (stride != 1 || projection.inputs != projection.outputs)
    downsample_.emplace(*this, "downsample.0", "downsample.1", projection);
}

at::Tensor ResidualBlock::forward(const at::Tensor& input) const {
  at::Tensor features = input;
  for (size_t i = 0; i + 1 < units_.size(); ++i) features = units_[i](features, Activation::relu);
  const at::Tensor shortcut = ops::for_second_use(input);
  return units_.back()(features, Activation::relu, downsample_ ? (*downsample_)(shortcut, Activation::none) : shortcut);
}

}  // namespace lockstep::nn
