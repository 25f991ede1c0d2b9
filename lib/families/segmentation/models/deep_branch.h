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
  DeepBranch(nn::Module& owner, int64_t bands, bool has_v1c_stem, int64_t downscale = 4);

  /// The branch shrinks the images by `downscale`, and its feature maps are smaller by a further factor of 8.
  Features operator()(const at::Tensor& images) const;

 private:
  int64_t downscale_;
  std::vector<nn::Unit> stem_;
  std::vector<std::shared_ptr<nn::ResidualBlock>> blocks_;
  std::vector<ConvNorm> pyramid_;  // The image-pooling branch is first, and the bottleneck is last.
};

}  // namespace lockstep::segmentation
