#pragma once

// Arrangements of layers that several families' models share.

#include <optional>
#include <string>
#include <vector>

#include "lib/nn/layers.h"

namespace lockstep::nn {

/// Registers `layer` under a dotted key such as "stem.0", creating empty parent modules as needed.
void attach_module(Module& owner, const std::string& key, const std::shared_ptr<Module>& layer);

template <class Layer, class... Arguments>
std::shared_ptr<Layer> attach(Module& owner, const std::string& key, Arguments&&... arguments) {
  auto layer = std::make_shared<Layer>(std::forward<Arguments>(arguments)...);
  attach_module(owner, key, layer);
  return layer;
}

/// Sets requires_grad to false, for parameters that a published network has but never uses. The optimiser and the
/// gradient all-reduce then skip them.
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

/// ResNet's residual block, with torchvision's parameter names: a chain of Units, and a shortcut that has a 1x1
/// convolution if the shape changes.
class ResidualBlock : public Module {
 public:
  ResidualBlock(const std::vector<ConvolutionOptions>& chain, int64_t stride, bool zero_init_residual = false);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  std::vector<Unit> units_;
  std::optional<Unit> downsample_;
};

}  // namespace lockstep::nn
