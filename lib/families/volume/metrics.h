#pragma once

// All tensors here are on the CPU, and labels are int8. What the truth ignores counts in no score.

#include "lib/families/volume/targets.h"
#include "lib/family/family.h"

namespace lockstep::volume {

/// int64 [2, scored outputs]: the voxels that both give to an output, and those of each added.
at::Tensor count_overlaps(const at::Tensor& predicted, const at::Tensor& truth, const Targets& targets);

/// float64 [2, scored outputs]: Dice, and HD95 in mm, for [z, y, x]. NaN where one is not defined.
at::Tensor score_case(const at::Tensor& predicted, const at::Tensor& truth, const Targets& targets,
                      const Spacing& spacing);

/// The 95th percentile of the distances from each bool mask's surface to the other's, both ways together.
double hausdorff_95(const at::Tensor& first, const at::Tensor& second, const Spacing& spacing);

/// "patch_dice" and "class_patch_dice", from such counts.
Json summarise_patches(const at::Tensor& counts);
/// Means that pass over NaN, of [cases, 2, scored outputs]: for each class, and then of the classes.
Json summarise_cases(const at::Tensor& scores, const std::vector<std::string>& names);

}  // namespace lockstep::volume
