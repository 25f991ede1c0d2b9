#include "lib/families/volume/metrics.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/core/long_work.h"
#include "lib/families/volume/arrays.h"
#include "lib/family/averages.h"
#include "lib/family/score_details.h"
#include "lib/ops/point_search.h"

namespace lockstep::volume {
namespace {

/// The voxels with a face towards the outside, as int64 [count, 3].
at::Tensor find_surface(const at::Tensor& mask) {
  const at::Tensor padded = at::constant_pad_nd(mask, {1, 1, 1, 1, 1, 1});
  at::Tensor enclosed = mask.clone();
  for (size_t axis = 0; axis < 3; ++axis) {
    for (const int64_t side : {0, 2}) {
      VoxelBox neighbours{{1, 1, 1}, extent_of(mask)};
      neighbours.corner[axis] = side;
      enclosed.logical_and_(part_of(padded, neighbours));
    }
  }
  return enclosed.logical_xor_(mask).nonzero();
}

at::Tensor dice_of(const at::Tensor& counts) { return 2 * counts[0].to(at::kDouble) / counts[1]; }

std::array<at::Tensor, 2> masks_of(const at::Tensor& predicted, const at::Tensor& truth, const Targets& targets,
                                   int64_t scored) {
  const int64_t output = targets.first_scored() + scored;
  return {targets.mask(predicted, output).logical_and_(truth != kIgnored), targets.mask(truth, output)};
}

at::Tensor count_both(const std::array<at::Tensor, 2>& masks) {
  return at::stack({(masks[0] & masks[1]).count_nonzero(), masks[0].count_nonzero() + masks[1].count_nonzero()});
}

}  // namespace

at::Tensor count_overlaps(const at::Tensor& predicted, const at::Tensor& truth, const Targets& targets) {
  at::Tensor counts = at::empty({2, targets.scored()}, at::kLong);
  for (int64_t i = 0; i < targets.scored(); ++i)
    counts.select(1, i).copy_(count_both(masks_of(predicted, truth, targets, i)));
  return counts;
}

at::Tensor score_case(const at::Tensor& predicted, const at::Tensor& truth, const Targets& targets,
                      const Spacing& spacing) {
  at::Tensor scores = at::empty({2, targets.scored()}, at::kDouble);
  for (int64_t i = 0; i < targets.scored(); ++i) {
    report_long_work(1);
    const std::array masks = masks_of(predicted, truth, targets, i);
    scores[0][i] = dice_of(count_both(masks));
    scores[1][i] = hausdorff_95(masks[0], masks[1], spacing);
  }
  return scores;
}

double hausdorff_95(const at::Tensor& first, const at::Tensor& second, const Spacing& spacing) {
  std::vector<at::Tensor> surfaces;
  for (const at::Tensor& mask : {first, second}) {
    const auto count = mask.count_nonzero().item<int64_t>();
    if (count == 0 || count == mask.numel()) return NAN;
    surfaces.push_back(find_surface(mask) * at::tensor(spacing));
  }
  std::vector<double> distances;
  for (size_t side = 0; side < 2; ++side) {
    const at::Tensor& from = surfaces[side];
    const at::Tensor& to = surfaces[1 - side];
    const at::Tensor nearest =
        ops::nearest_neighbours(from.to(at::kFloat).unsqueeze(0), to.to(at::kFloat).unsqueeze(0), 1);
    const at::Tensor gaps = (from - to.index_select(0, nearest.flatten())).square_().sum(1).sqrt_();
    std::ranges::copy(span_of<const double>(gaps), std::back_inserter(distances));
  }
  return quantile(std::move(distances), 0.95);
}

Json summarise_patches(const at::Tensor& counts) {
  return {{"patch_dice", dice_of(counts).nanmean().item<double>()},
          {"class_patch_dice", list_class_metrics(dice_of(counts))}};
}

Json summarise_cases(const at::Tensor& scores, const std::vector<std::string>& names) {
  const at::Tensor by_class = scores.nanmean(0);
  std::map<std::string, Json> cases;
  for (int64_t i = 0; const std::string& name : names) {
    cases[name] = {{"dice", list_class_metrics(scores[i][0])}, {"hd95", list_class_metrics(scores[i][1])}};
    ++i;
  }
  return {{"dice", by_class[0].nanmean().item<double>()},
          {"hd95", by_class[1].nanmean().item<double>()},
          {"class_dice", list_class_metrics(by_class[0])},
          {"class_hd95", list_class_metrics(by_class[1])},
          {"cases", object_of(std::move(cases))}};
}

at::Tensor count_label_pairs(const at::Tensor& predicted, const at::Tensor& truth, const std::vector<int64_t>& values) {
  const at::Tensor all = at::zeros({kIgnored + 1, kIgnored + 1}, at::kLong);
  auto counts = all.accessor<int64_t, 2>();
  const at::Tensor in_order = predicted.contiguous();
  const at::Tensor truth_in_order = truth.contiguous();
  for (const auto* next = in_order.const_data_ptr<int8_t>(); const int8_t label : span_of<const int8_t>(truth_in_order))
    ++counts[std::max<int8_t>(label, 0)][*next++];
  return all.index_select(0, at::tensor(values)).index_select(1, at::tensor(values));
}

Json describe_cases(const at::Tensor& scores, const at::Tensor& label_pairs, const Targets& targets,
                    const Labels& labels) {
  const at::Tensor sums = at::empty({3, targets.scored()}, at::kLong);
  for (int64_t i = 0; i < targets.scored(); ++i) {
    const at::Tensor is_member = targets.mask(at::tensor(labels.values), targets.first_scored() + i);
    const at::Tensor of_label = label_pairs * is_member.unsqueeze(1);
    sums.select(1, i).copy_(at::stack({(of_label * is_member).sum(), of_label.sum(), (label_pairs * is_member).sum()}));
  }
  // The confusions are between labels, the background included, whereas the lists by class are for what is scored.
  Json details = describe_classes(confusion_of(label_pairs), std::ssize(labels.values));
  details.update(describe_classes(sums[0], sums[1], sums[2]));
  details["confusion_names"] = labels.names;
  details["standard_error"] = {{"dice", standard_error(scores.select(1, 0))},
                               {"hd95", standard_error(scores.select(1, 1))}};
  details["worst"] = list_worst(scores.select(1, 0).nanmean(1), {"dice"});
  return details;
}

}  // namespace lockstep::volume
