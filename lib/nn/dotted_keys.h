#pragma once

#include <torch/nn/module.h>

#include <string>
#include <utility>

namespace lockstep::nn {

/// Returns the module that holds the tensor of a state dict's key, such as "layer1.0.weight", and the tensor's own
/// name. It registers the modules that `owner` does not have yet.
inline std::pair<torch::nn::Module*, std::string> holder_of(torch::nn::Module& owner, const std::string& key) {
  const size_t dot = key.find('.');
  if (dot == std::string::npos) return {&owner, key};
  const std::string first = key.substr(0, dot);
  if (!owner.named_children().contains(first)) owner.register_module(first, std::make_shared<torch::nn::Module>());
  return holder_of(*owner.named_children()[first], key.substr(dot + 1));
}

}  // namespace lockstep::nn
