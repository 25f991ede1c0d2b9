#pragma once

#include "lib/families/segmentation/settings.h"
#include "lib/family/family.h"

namespace lockstep::segmentation {

/// The five cross-entropies are divided by the count "pixels", and "recon" and "affinity" by the number of samples.
LossLayout make_loss_layout(const Settings& settings);

/// `masks` is uint8 [N, H, W], and `type` is the number type of the weights.
Sums sum_losses(const IsdNet::Outputs& outputs, const at::Tensor& masks, const Settings& settings, at::ScalarType type);

Terms normalise_losses(const Sums& sums, const Counts& counts);

}  // namespace lockstep::segmentation
