#pragma once

// All tensors here are on the CPU, and labels are int8. Voxels whose true label is kIgnored count in no metric.

#include "lib/families/volume/targets.h"
#include "lib/family/family.h"

namespace lockstep::volume {

/// Returns int64 [2, scored outputs]: the voxels in the intersection of the predicted and true masks, and the sum of
/// the two masks' sizes.
at::Tensor count_overlaps(const at::Tensor& predicted, const at::Tensor& truth, const Targets& targets);

/// Returns float64 [2, scored outputs]: Dice, and HD95 in mm, for labels [z, y, x]. An undefined metric is NaN.
at::Tensor score_case(const at::Tensor& predicted, const at::Tensor& truth, const Targets& targets,
                      const Spacing& spacing);

/// The 95th percentile of the distances from each bool mask's surface to the other's, pooled over both directions.
double hausdorff_95(const at::Tensor& first, const at::Tensor& second, const Spacing& spacing);

/// Returns "patch_dice" and "class_patch_dice", from the summed results of count_overlaps().
Json summarise_patches(const at::Tensor& counts);
/// Averages `scores`, [cases, 2, scored outputs], over the cases and then over the classes, skipping NaN.
Json summarise_cases(const at::Tensor& scores, const std::vector<std::string>& names);

/// The voxels by true and predicted label, as int64 [labels, labels] in the order of `values`.
at::Tensor count_label_pairs(const at::Tensor& predicted, const at::Tensor& truth, const std::vector<int64_t>& values);

/// The details that `trainer eval` and `trainer score` share, from the scores of summarise_cases() and the summed
/// count_label_pairs().
Json describe_cases(const at::Tensor& scores, const at::Tensor& label_pairs, const Targets& targets,
                    const Labels& labels);

}  // namespace lockstep::volume
