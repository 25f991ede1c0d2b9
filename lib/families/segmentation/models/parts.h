#pragma once

// The building blocks of ISDNet's branches. Feature maps are [N, C, H, W].

#include <ATen/ATen.h>

#include "lib/nn/blocks.h"
#include "lib/nn/dropout.h"
#include "lib/ops/resize.h"

namespace lockstep::segmentation {

/// Convolution, batch norm and by default ReLU, under the keys KEY.conv and KEY.bn.
struct ConvNorm {
  ConvNorm(nn::Module& owner, const std::string& key, const nn::ConvolutionOptions& options,
           nn::Activation activation = nn::Activation::relu)
      : unit(owner, key + ".conv", key + ".bn", options), activation(activation) {}

  at::Tensor operator()(const at::Tensor& input) const { return unit(input, activation); }

  nn::Unit unit;
  nn::Activation activation;
};

inline std::shared_ptr<nn::Convolution> attach_classifier(nn::Module& owner, const std::string& key, int64_t inputs,
                                                          int64_t outputs) {
  return nn::attach<nn::Convolution>(owner, key,
                                     nn::ConvolutionOptions{.inputs = inputs, .outputs = outputs, .bias = true});
}

inline std::shared_ptr<nn::Dropout> attach_dropout(nn::Module& owner, double share, int64_t number) {
  return nn::attach<nn::Dropout>(owner, fmt::format("dropout{}", number), share, number);
}

/// Resizes bilinearly to the height and width of `pattern`.
inline at::Tensor resize_like(const at::Tensor& input, const at::Tensor& pattern) {
  return ops::resize_bilinear(input, pattern.sizes().slice(2));
}

/// Global average pooling, to [N, C, 1, 1].
inline at::Tensor pooled(const at::Tensor& input) { return nn::global_average(input).unsqueeze(2).unsqueeze(3); }

/// Concatenates along the channels, which stay innermost in memory.
inline at::Tensor join(std::vector<at::Tensor> maps) {
  for (at::Tensor& map : maps) map = map.movedim(1, -1);
  return at::cat(maps, -1).movedim(-1, 1);
}

}  // namespace lockstep::segmentation
