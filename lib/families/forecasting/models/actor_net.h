#pragma once

#include "lib/families/forecasting/models/parts.h"

namespace lockstep::forecasting {

/// LaneGCN's pyramid of convolutions over each actor's history.
class ActorNet : public nn::Module {
 public:
  /// `strided_kernel` is the kernel size of the shortcuts that halve the sequence length.
  ActorNet(int64_t width, int64_t strided_kernel);
  /// [actors, steps, 3] -> [actors, width]
  at::Tensor forward(const at::Tensor& history) const;

 private:
  struct Layer {
    Layer(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, int64_t kernel = 3,
          int64_t stride = 1);
    at::Tensor operator()(const at::Tensor& input, bool relu, const at::Tensor& residual = {}) const {
      return norm->forward(convolution->forward(input), relu, residual);
    }
    std::shared_ptr<nn::SequenceConvolution> convolution;
    std::shared_ptr<nn::RowNorm> norm;
  };
  struct Block {
    Block(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, int64_t stride = 1,
          int64_t shortcut_kernel = 1);
    at::Tensor operator()(const at::Tensor& input) const {
      return second(first(input, kRelu), kRelu, shortcut ? (*shortcut)(input, !kRelu) : input);
    }
    Layer first;
    Layer second;
    std::optional<Layer> shortcut;
  };

  std::vector<Block> blocks_;  // Two for each level, and one at the end.
  std::vector<Layer> laterals_;
};

}  // namespace lockstep::forecasting
