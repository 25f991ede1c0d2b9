#pragma once

#include "lib/families/segmentation/models/parts.h"

namespace lockstep::segmentation {

/// ResNet-18 with an output stride of 8, and ASPP.
class DeepBranch {
 public:
  struct Features {
    at::Tensor third_stage;  ///< 256 channels
    at::Tensor deep;         ///< 128
  };

  /// Registers "backbone" and "decode_head" with `owner`.
  DeepBranch(nn::Module& owner, int64_t bands, bool has_v1c_stem);

  /// It sees a quarter of the images' size, so its maps have a 32nd.
  Features operator()(const at::Tensor& images) const;

 private:
  std::vector<nn::Unit> stem_;
  std::vector<std::shared_ptr<nn::ResidualBlock>> blocks_;
  std::vector<ConvNorm> pyramid_;  // The image's mean first, and the bottleneck last.
};

}  // namespace lockstep::segmentation
