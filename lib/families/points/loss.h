#pragma once

#include "lib/families/points/models/upsampler.h"
#include "lib/family/family.h"
#include "lib/ops/chamfer.h"

namespace lockstep::points {

/// Chamfer and Hausdorff distances are reported in thousandths.
constexpr double kDistanceScale = 1000;

/// The loss terms are the Chamfer distances between the target and the input ("cd_pc"), the moved points ("cd_p1") and
/// the dense cloud ("cd_p2"), and the points' mean squared height on their patches ("dz").
LossLayout make_loss_layout();

/// Returns each loss term, summed over the samples. `input` is [B, N, 3], and `target` is [B, M, 3].
Sums sum_losses(const at::Tensor& input, const Upsampler::Outputs& outputs, const at::Tensor& target,
                ops::Distance distance);

Terms normalise_losses(const Sums& sums, const Counts& counts);

}  // namespace lockstep::points
