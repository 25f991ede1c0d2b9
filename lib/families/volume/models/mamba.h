#pragma once

#include "lib/nn/rows.h"
#include "lib/ops/selective_scan.h"

namespace lockstep::volume {

/// SegMamba's residual Mamba layer, which scans the voxels forwards, backwards and across slices.
class MambaLayer : public nn::Module {
 public:
  /// The third direction cuts the voxels into `slices` equal runs.
  MambaLayer(int64_t channels, int slices);

  /// [N, channels, z, y, x] -> the same shape
  at::Tensor forward(const at::Tensor& features) const;

 private:
  class Direction {
   public:
    /// Registers the direction's tensors with `mamba`, with `suffix` in their names.
    Direction(nn::Module& mamba, const std::string& suffix, int64_t channels, ops::TokenOrder order);
    at::Tensor operator()(const at::Tensor& signal) const;

   private:
    ops::TokenOrder order_;
    std::shared_ptr<nn::Convolution> convolution_;
    std::shared_ptr<nn::RowLinear> selection_;
    std::shared_ptr<nn::RowLinear> step_;
    at::Tensor log_rates_;
    at::Tensor skip_;
  };

  std::shared_ptr<nn::RowNorm> norm_;
  std::shared_ptr<nn::RowLinear> in_;
  std::vector<Direction> directions_;
  std::shared_ptr<nn::RowLinear> out_;
};

}  // namespace lockstep::volume
