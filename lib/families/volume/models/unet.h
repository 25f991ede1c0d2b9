#pragma once

// nnU-Net's plain 3D U-Net, with the state dict keys of dynamic-network-architectures.

#include "lib/families/volume/models/network.h"
#include "lib/families/volume/models/topology.h"
#include "lib/nn/pointwise.h"

namespace lockstep::volume {

struct UNetOptions {
  Topology topology;
  int64_t channels = 1;
  int64_t outputs = 2;
  Widths widths;
  size_t heads = 1;  ///< The number of heads that are trained, from the finest on. The others are frozen.
};

class UNet : public Network {
 public:
  explicit UNet(const UNetOptions& options);

  std::vector<at::Tensor> forward(const at::Tensor& images, size_t heads) const override;
  at::TensorOptions options() const override { return decoder_.front().head->weight.options(); }

 private:
  struct Unit {
    std::shared_ptr<nn::Convolution> convolution;
    std::shared_ptr<nn::InstanceNorm> norm;
  };
  using Block = std::array<Unit, 2>;
  struct Level {
    std::shared_ptr<nn::UpConvolution> up;
    Block block;
    std::shared_ptr<nn::Pointwise> head;
  };

  Block add_block(const std::string& key, int64_t inputs, int64_t outputs, const Topology::Stage& stage);
  static at::Tensor run(const Block& block, at::Tensor features);

  std::vector<Block> encoder_;
  std::vector<Level> decoder_;  // The level with the highest resolution is first.
};

}  // namespace lockstep::volume
