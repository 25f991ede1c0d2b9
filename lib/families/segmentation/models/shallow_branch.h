#pragma once

#include <optional>

#include "lib/families/segmentation/models/parts.h"

namespace lockstep::segmentation {

/// The first two levels of the images' Laplacian pyramid, both at full size.
std::pair<at::Tensor, at::Tensor> laplacian_residuals(const at::Tensor& images);

/// The first four stages of STDC1.
class ShallowBranch {
 public:
  static constexpr const char* kPrefix = "refine_head.stdc_net.";

  struct Features {
    at::Tensor eighth;     ///< 256 channels
    at::Tensor sixteenth;  ///< 512 channels
  };

  ShallowBranch(nn::Module& owner, int64_t inputs);
  Features operator()(const at::Tensor& residuals) const;

 private:
  /// A chain of four convolutions of decreasing width, whose outputs are concatenated.
  class Stage {
   public:
    Stage(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, bool halves);
    at::Tensor operator()(const at::Tensor& input) const;

   private:
    std::vector<ConvNorm> chain_;
    std::optional<nn::Unit> halving_;
  };

  std::vector<ConvNorm> stem_;
  std::vector<Stage> stages_;
};

}  // namespace lockstep::segmentation
