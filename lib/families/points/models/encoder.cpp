#include "lib/families/points/models/encoder.h"

#include <ATen/ATen.h>

#include "lib/nn/blocks.h"
#include "lib/ops/grouping.h"
#include "lib/ops/point_search.h"

namespace lockstep::points {

using nn::attach;

SetAbstraction::SetAbstraction(int64_t features, int64_t hidden, int64_t outputs)
    : first_(attach<nn::Pointwise>(*this, "mlp_conv.0.conv", 3 + features, hidden, 2)),
      second_(attach<nn::Pointwise>(*this, "mlp_conv.1.conv", hidden, outputs, 2)) {
  nn::freeze(*attach<nn::BatchNorm>(*this, "mlp_conv.0.bn", hidden));
  nn::freeze(*attach<nn::BatchNorm>(*this, "mlp_conv.1.bn", outputs));
}

SetAbstraction::Cloud SetAbstraction::around_centres(const Cloud& cloud, int64_t centres) const {
  constexpr double kDeadZone = 1e-3;  // The published network skips padding this near to the origin.
  const at::Tensor picks = ops::farthest_points(cloud.places, std::min(centres, cloud.places.size(1)), kDeadZone);
  const at::Tensor places = ops::group({cloud.places, picks.unsqueeze(2)}).squeeze(2);
  const at::Tensor neighbours = ops::nearest_neighbours(places, cloud.places, kNeighbours);
  const at::Tensor members =
      at::cat({ops::group({cloud.places, neighbours, -places}), ops::group({cloud.features, neighbours})}, 3);
  return {places, second_->forward(first_->forward(members, nn::kRelu)).amax(2)};
}

at::Tensor SetAbstraction::over_all(const Cloud& cloud) const {
  return second_->forward(first_->forward(at::cat({cloud.places, cloud.features}, 2), nn::kRelu)).amax(1);
}

Encoder::Encoder()
    : fine_(attach<SetAbstraction>(*this, "sa_module_1", 3, 32, 64)),
      fine_attention_(attach<Attention>(*this, "transformer_1", 64)),
      coarse_(attach<SetAbstraction>(*this, "sa_module_2", 64, 128, 256)),
      coarse_attention_(attach<Attention>(*this, "transformer_2", 256)),
      global_(attach<SetAbstraction>(*this, "sa_module_4", 256, kCodeWidth, kCodeWidth)) {}

at::Tensor Encoder::forward(const at::Tensor& places) const {
  SetAbstraction::Cloud cloud = fine_->around_centres({places, places}, 512);
  cloud.features = fine_attention_->forward(cloud.features, cloud.places);
  cloud = coarse_->around_centres(cloud, kFewestPoints);
  cloud.features = coarse_attention_->forward(cloud.features, cloud.places);
  return global_->over_all(cloud);
}

}  // namespace lockstep::points
