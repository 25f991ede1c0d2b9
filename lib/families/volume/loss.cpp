#include "lib/families/volume/loss.h"

#include <ATen/ATen.h>

#include <cmath>

namespace lockstep::volume {
namespace {

std::string of_head(std::string_view name, size_t head) { return fmt::format("{} {}", name, head); }

/// The voxel nearest to the middle of each block.
at::Tensor reduced(at::Tensor labels, const Extent& reduction) {
  for (int axis = 0; axis < 3; ++axis)
    labels = labels.slice(axis + 1, reduction[axis] / 2, std::nullopt, reduction[axis]);
  return labels;
}

/// [2, outputs, ...] -> [...]
at::Tensor mean_dice(const at::Tensor& overlaps) {
  constexpr double kSmoothing = 1e-5;
  return ((2 * overlaps[0] + kSmoothing) / (overlaps[1] + kSmoothing)).mean(0);
}

}  // namespace

void LossSettings::declare(Schema& schema) {
  schema
      .add("loss.dice", dice,
           "Whether the soft Dice loss is computed for each sample, or once over the whole global batch")
      .one_of({"sample", "batch"});
  schema.add("loss.deep_supervision", deep_supervision,
             "Also train the U-Net's lower-resolution heads; each has half the loss weight of the next finer head");
  terms.declare(schema);
  terms.declare_for_masks(schema);
}

Loss::Loss(const LossSettings& settings, const Topology& topology, Targets targets)
    : by_batch_(settings.dice == "batch"), terms_(settings.terms), targets_(std::move(targets)) {
  if (targets_.are_regions() && !terms_.is_plain()) {
    bad_input(
        "data.regions may overlap, so their loss has no class weights and no focal or hard-pixel term, and its "
        "cross-entropy is binary already; unset those settings");
  }
  const int count = settings.deep_supervision ? std::max(1, static_cast<int>(topology.stages.size()) - 2) : 1;
  for (int head = 0; head < count; ++head)
    heads_.push_back({std::ldexp(1, -head) / (2 - std::ldexp(2, -count)), topology.reduction(head)});
}

LossLayout Loss::layout() const {
  LossLayout layout{.terms = {{"ce", terms_.cross_entropy_weight}, {"soft_dice", -terms_.dice_weight, by_batch_}},
                    .replayable = true};
  for (const auto& [name, weight] : terms_.further_terms()) layout.terms.push_back({name, weight});
  for (size_t head = 0; head < heads(); ++head) {
    layout.counts.push_back(of_head("voxels", head));
    if (by_batch_) layout.global_sums.push_back({of_head("dice", head), {2, targets_.scored()}});
  }
  return layout;
}

std::vector<int64_t> Loss::count(const at::Tensor& labels) const {
  const at::Tensor counted = labels != kIgnored;
  std::vector<int64_t> counts(heads());
  for (size_t head = 0; head < heads(); ++head)
    counts[head] = reduced(counted, heads_[head].reduction).count_nonzero().item<int64_t>();
  return counts;
}

Loss::HeadSums Loss::measure_head(const at::Tensor& logits, const at::Tensor& labels) const {
  const at::Tensor values = logits.flatten(2);
  const at::Tensor truth = targets_.encode(labels.flatten(1), logits.scalar_type());
  const at::Tensor counted = (labels.flatten(1) != kIgnored).to(logits.scalar_type());
  HeadSums sums;
  at::Tensor chances;
  if (targets_.are_regions()) {
    chances = values.sigmoid();
    sums.cross_entropy =
        (at::binary_cross_entropy_with_logits(values, truth, {}, {}, at::Reduction::None) * counted).sum() /
        targets_.outputs();
  } else {
    const at::Tensor logarithms = values.log_softmax(0);
    chances = logarithms.slice(0, 1).exp();
    sums.cross_entropy = -(logarithms * truth).sum();
  }
  const at::Tensor scored = truth.slice(0, targets_.first_scored());
  sums.overlaps = at::stack({(chances * scored).sum(2), (chances * counted).sum(2) + scored.sum(2)});
  return sums;
}

Sums Loss::measure(const std::vector<at::Tensor>& logits, const at::Tensor& labels) const {
  Sums sums;
  for (size_t head = 0; head < heads(); ++head) {
    const at::Tensor own_labels = reduced(labels, heads_[head].reduction);
    const auto [cross_entropy, overlaps] = measure_head(logits.at(head), own_labels);
    sums[of_head("ce", head)] = cross_entropy;
    sums[of_head("dice", head)] = by_batch_ ? overlaps.sum(2) : mean_dice(overlaps).sum();
    if (terms_.is_plain()) continue;
    const at::Tensor targets = targets_.encode(own_labels.flatten(1), logits[head].scalar_type());
    for (const auto& [name, sum] : terms_.sum(logits[head].flatten(2).transpose(0, 1), targets.transpose(0, 1)))
      sums[of_head(name, head)] = sum;
  }
  return sums;
}

Terms Loss::normalise(const Sums& sums, const Counts& counts) const {
  at::Tensor dice = at::zeros_like(counts.at("samples"));
  Terms terms{{"ce", dice}};
  for (const auto& [name, weight] : terms_.further_terms()) terms[name] = dice;
  for (size_t head = 0; head < heads(); ++head) {
    const at::Tensor& of_dice = sums.at(of_head("dice", head));
    const double weight = heads_[head].weight;
    const at::Tensor voxels = counts.at(of_head("voxels", head)).clamp_min(1);
    for (auto& [name, term] : terms) term = term.add(sums.at(of_head(name, head)) / voxels, weight);
    dice = dice.add(by_batch_ ? mean_dice(of_dice) : of_dice / counts.at("samples"), weight);
  }
  terms["soft_dice"] = dice;
  return terms;
}

at::Tensor Loss::of_finest(const at::Tensor& logits, const at::Tensor& labels) const {
  // By slabs, since a whole volume's temporaries would be several times its logits.
  constexpr int64_t kSlices = 8;
  Partial sums;
  for (int64_t z = 0; z < labels.size(1); z += kSlices)
    add_finest(logits.slice(2, z, z + kSlices), labels.slice(1, z, z + kSlices), sums);
  return of_finest(sums);
}

void Loss::add_finest(const at::Tensor& logits, const at::Tensor& labels, Partial& sums) const {
  const auto add = [](at::Tensor& sum, const at::Tensor& part) {
    sum = sum.defined() ? sum + part : part.to(at::kDouble);
  };
  const HeadSums part = measure_head(logits, labels);
  add(sums.cross_entropy, part.cross_entropy);
  add(sums.overlaps, part.overlaps);
  add(sums.voxels, (labels != kIgnored).sum());
}

at::Tensor Loss::of_finest(const Partial& sums) {
  return sums.cross_entropy / sums.voxels.clamp_min(1) - mean_dice(sums.overlaps).mean();
}

}  // namespace lockstep::volume
