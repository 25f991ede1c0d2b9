#include "lib/families/points/models/attention.h"

#include <ATen/ATen.h>

#include "lib/nn/blocks.h"
#include "lib/ops/grouping.h"
#include "lib/ops/point_search.h"

namespace lockstep::points {

using nn::attach;
constexpr int64_t kWidth = 64;

Attention::Attention(int64_t channels)
    : start_(attach<nn::Pointwise>(*this, "linear_start", channels, kWidth)),
      query_(attach<nn::Pointwise>(*this, "conv_query", kWidth, kWidth)),
      key_(attach<nn::Pointwise>(*this, "conv_key", kWidth, kWidth)),
      value_(attach<nn::Pointwise>(*this, "conv_value", kWidth, kWidth)),
      position_(attach<nn::NormalisedMlp>(*this, "pos_mlp", 3, kWidth, kWidth)),
      logits_(attach<nn::NormalisedMlp>(*this, "attn_mlp", kWidth, 4 * kWidth, kWidth)),
      end_(attach<nn::Pointwise>(*this, "linear_end", kWidth, channels)) {}

at::Tensor Attention::forward(const at::Tensor& features, const at::Tensor& places) const {
  const at::Tensor neighbours = ops::nearest_neighbours(places, places, kNeighbours);
  const at::Tensor inner = start_->forward(features);
  const at::Tensor encoded = position_->forward(ops::group({-places, neighbours, places}));
  const at::Tensor logits = logits_->forward(
      ops::group({-key_->forward(inner), neighbours, query_->forward(inner), encoded, /*may_be_bf16=*/true}));
  // The value is the centre's own, and the weights add up to 1, so it can stand outside their sum.
  return features + end_->forward(value_->forward(inner) + ops::softmax_pool(logits, encoded));
}

}  // namespace lockstep::points
