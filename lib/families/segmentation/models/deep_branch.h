#pragma once

#include "lib/families/segmentation/models/parts.h"

namespace lockstep::segmentation {

/// ResNet-18 with an output stride of 8, and ASPP.
class DeepBranch {
 public:
  struct Features {
    at::Tensor third_stage;  ///< 256 channels
    at::Tensor deep;         ///< 128 channels
  };

  /// Registers "backbone" and "decode_head" with `owner`.
  DeepBranch(nn::Module& owner, int64_t bands, bool has_v1c_stem);

  /// The branch shrinks the images to 1/4 of their height and width, so its feature maps have 1/32.
  Features operator()(const at::Tensor& images) const;

 private:
  std::vector<nn::Unit> stem_;
  std::vector<std::shared_ptr<nn::ResidualBlock>> blocks_;
  std::vector<ConvNorm> pyramid_;  // The image-pooling branch is first, and the bottleneck is last.
};

}  // namespace lockstep::segmentation
