#pragma once

#include "lib/nn/pointwise.h"

namespace lockstep::points {

constexpr int64_t kNeighbours = 16;

/// Vector attention of each point to its nearest neighbours, added to its features.
class Attention : public nn::Module {
 public:
  explicit Attention(int64_t channels);
  /// features [B, N, channels] and places [B, N, 3] -> [B, N, channels]
  at::Tensor forward(const at::Tensor& features, const at::Tensor& places) const;

 private:
  std::shared_ptr<nn::Pointwise> start_;
  std::shared_ptr<nn::Pointwise> query_;
  std::shared_ptr<nn::Pointwise> key_;
  std::shared_ptr<nn::Pointwise> value_;
  std::shared_ptr<nn::NormalisedMlp> position_;
  std::shared_ptr<nn::NormalisedMlp> logits_;
  std::shared_ptr<nn::Pointwise> end_;
};

}  // namespace lockstep::points
