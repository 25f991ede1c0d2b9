#pragma once

#include "lib/families/points/models/upsampler.h"
#include "lib/family/family.h"
#include "lib/ops/chamfer.h"

namespace lockstep::points {

/// Chamfer and Hausdorff distances are reported in thousandths.
constexpr double kDistanceScale = 1000;

/// The Chamfer distances to the target of the input, "cd_pc", the moved points, "cd_p1", and the dense cloud, "cd_p2";
/// and the mean squared height, "dz".
LossLayout make_loss_layout();

/// Each term, added over the samples. input [B, N, 3] and target [B, M, 3].
Sums sum_losses(const at::Tensor& input, const Upsampler::Outputs& outputs, const at::Tensor& target,
                ops::Distance distance);

Terms normalise_losses(const Sums& sums, const Counts& counts);

}  // namespace lockstep::points
