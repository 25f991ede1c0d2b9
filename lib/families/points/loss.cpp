#include "lib/families/points/loss.h"

#include <ATen/ATen.h>
#include "lib/family/averages.h"

namespace lockstep::points {

LossLayout make_loss_layout() {
  return {.terms = {{"cd_pc"}, {"cd_p1"}, {"cd_p2"}, {"dz", kDistanceScale}}, .replayable = true};
}

Sums sum_losses(const at::Tensor& input, const Upsampler::Outputs& outputs, const at::Tensor& target,
                ops::Distance distance) {
  // By custom, the unsquared form averages its two directions.
  const double scale = distance == ops::Distance::squared ? kDistanceScale : kDistanceScale / 2;
  const auto chamfer = [&](const at::Tensor& cloud) {
    return ops::Chamfer(cloud, target, distance).sum_of_means().sum() * scale;
  };
  return {{"cd_pc", chamfer(input)},
          {"cd_p1", chamfer(outputs.moved)},
          {"cd_p2", chamfer(outputs.dense)},
          {"dz", outputs.heights.square().mean(1).sum()}};
}

Terms normalise_losses(const Sums& sums, const Counts& counts) { return means_over_samples(sums, counts); }

}  // namespace lockstep::points
