#pragma once

// Arrangements of layers that several families' models share.

#include <optional>
#include <string>
#include <vector>

#include "lib/nn/layers.h"

namespace lockstep::nn {

/// Registers `layer` under a dotted key such as "stem.0", with plain modules for the parts on the way.
void attach_module(Module& owner, const std::string& key, const std::shared_ptr<Module>& layer);

template <class Layer, class... Arguments>
std::shared_ptr<Layer> attach(Module& owner, const std::string& key, Arguments&&... arguments) {
  auto layer = std::make_shared<Layer>(std::forward<Arguments>(arguments)...);
  attach_module(owner, key, layer);
  return layer;
}

/// For parameters that a published network has but never uses. They stay out of the optimiser and the reduction.
void freeze(Module& module);

/// A convolution and its batch norm, registered with their owner under two keys.
struct Unit {
  Unit(Module& owner, const std::string& convolution_key, const std::string& norm_key,
       const ConvolutionOptions& options, double epsilon = 1e-5)
      : convolution(attach<Convolution>(owner, convolution_key, options)),
        norm(attach<BatchNorm>(owner, norm_key, options.outputs, epsilon)) {}

  at::Tensor operator()(const at::Tensor& input, Activation activation, const at::Tensor& residual = {}) const {
    return norm->forward(convolution->forward(input), activation, residual);
  }

  std::shared_ptr<Convolution> convolution;
  std::shared_ptr<BatchNorm> norm;
};

/// ResNet's block with torchvision's keys: a chain of units, and a shortcut that projects where the shape changes.
class ResidualBlock : public Module {
 public:
  ResidualBlock(const std::vector<ConvolutionOptions>& chain, int64_t stride, bool zero_init_residual = false);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  std::vector<Unit> units_;
  std::optional<Unit> downsample_;
};

}  // namespace lockstep::nn
