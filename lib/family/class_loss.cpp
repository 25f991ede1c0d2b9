#include "lib/family/class_loss.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/ops/constant.h"

namespace lockstep {
namespace {

/// `losses` and `counted` are [N, positions]. Each sample adds the mean of its largest losses once for each of its
/// counted positions.
at::Tensor sum_hardest(const at::Tensor& losses, const at::Tensor& counted, double share) {
  const auto most = static_cast<int64_t>(std::ceil(share * static_cast<double>(losses.size(1))));
  const at::Tensor positions = counted.sum(1, /*keepdim=*/true);
  const at::Tensor wanted = (share * positions.to(at::kDouble)).ceil().clamp_min(1);
  const at::Tensor is_taken = at::arange(most, wanted.options()) < wanted;
  return ((std::get<0>(losses.topk(most, 1)) * is_taken).sum(1, /*keepdim=*/true) * positions /
          wanted.to(losses.dtype()))
      .sum();
}

}  // namespace

void ClassLoss::declare(Schema& schema) {
  schema.add("loss.cross_entropy_weight", cross_entropy_weight, "Weight of the cross-entropy in the training loss")
      .at_least(0);
  schema
      .add("loss.bce_weight", bce_weight,
           "Weight in the training loss of the binary cross-entropy (BCE) of each class's logit, averaged over the "
           "classes")
      .at_least(0);
  schema.add("loss.focal_weight", focal_weight, "Weight of the focal loss in the training loss").at_least(0);
  schema
      .add("loss.focal_gamma", focal_gamma,
           "The focal loss is the cross-entropy times (1 - the true class's probability) to this power")
      .within(0, 10);
  schema
      .add("loss.class_weights", class_weights,
           "A factor for each class on the training loss of its labels, like the weight of PyTorch's CrossEntropyLoss; "
           "unset means 1 for all")
      .at_least(0);
}

void ClassLoss::declare_balance(Schema& schema) {
  schema
      .add("loss.class_balance", class_balance,
           "If loss.class_weights is unset, make each class's weight proportional to its frequency in the training "
           "data to minus this power; 1 makes all classes count equally, and 0.5 is milder")
      .within(0, 2);
}

void ClassLoss::declare_for_masks(Schema& schema) {
  schema.add("loss.dice_weight", dice_weight, "Weight of the soft Dice loss in the training loss").at_least(0);
  schema
      .add("loss.hard_pixel_weight", hard_pixel_weight,
           "Weight in the training loss of the mean cross-entropy of each sample's hardest pixels or voxels (online "
           "hard example mining)")
      .at_least(0);
  schema
      .add("loss.hard_pixel_share", hard_pixel_share,
           "Fraction of each sample's labelled pixels or voxels that loss.hard_pixel_weight applies to")
      .within(1e-6, 1);
}

void ClassLoss::balance(const std::vector<double>& frequencies) {
  double total = 0;
  double weighted = 0;
  for (const double frequency : frequencies) {
    total += frequency;
    weighted += frequency > 0 ? std::pow(frequency, 1 - class_balance) : 0;
  }
  // The average label keeps the weight 1. Rounded, so that a run resumes with the same settings on any processor.
  for (const double frequency : frequencies) {
    const double weight = frequency > 0 ? std::pow(frequency, -class_balance) * total / weighted : 1;
    class_weights.push_back(parse_real(fmt::format("{:.4g}", weight)).value_or(1));
  }
}

void ClassLoss::check(int64_t classes, bool has_user_loss, double default_dice_weight) const {
  if (has_user_loss && (!is_plain() || cross_entropy_weight != 1 || dice_weight != default_dice_weight)) {
    bad_input(
        "model.file has its own loss, so class weights and the loss.*_weight settings cannot apply; put them into that "
        "loss, or export the model without one");
  }
  if (!class_weights.empty() && std::ssize(class_weights) != classes) {
    bad_input("loss.class_weights has {}, but the model has {}", format_count(std::ssize(class_weights), "value"),
              format_count(classes, "class"));
  }
  if (cross_entropy_weight + bce_weight + focal_weight + dice_weight + hard_pixel_weight == 0)
    bad_input("loss.cross_entropy_weight is 0, and no other loss has a weight; set one, such as loss.focal_weight=1");
}

std::vector<std::pair<std::string, double>> ClassLoss::further_terms() const {
  std::vector<std::pair<std::string, double>> terms{
      {"bce", bce_weight}, {"focal", focal_weight}, {"hard_pixels", hard_pixel_weight}};
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  return terms;
}

NamedTensors ClassLoss::sum(const at::Tensor& logits, const at::Tensor& targets) const {
  const at::Tensor weighted =
      class_weights.empty() ? targets : targets * ops::constant(class_weights, logits.options()).unsqueeze(1);
  const at::Tensor logarithms = logits.log_softmax(1);
  const at::Tensor entropies = -(logarithms * weighted);
  NamedTensors sums{{"ce", entropies.sum()}};
  if (bce_weight > 0) {
    const at::Tensor of_others = targets.sum(1, /*keepdim=*/true) - targets;
    sums["bce"] = -(at::log_sigmoid(logits) * weighted + at::log_sigmoid(-logits) * of_others).sum() / logits.size(1);
  }
  // Without the clamp, a certain prediction would have an infinite gradient for a power below 1.
  if (focal_weight > 0) sums["focal"] = ((-logarithms.expm1()).clamp_min(1e-20).pow(focal_gamma) * entropies).sum();
  if (hard_pixel_weight > 0) sums["hard_pixels"] = sum_hardest(entropies.sum(1), targets.sum(1), hard_pixel_share);
  return sums;
}

at::Tensor sum_overlaps(const at::Tensor& logits, const at::Tensor& targets) {
  const at::Tensor probabilities = logits.softmax(1) * targets.sum(1, /*keepdim=*/true);
  return at::stack({(probabilities * targets).sum(2).sum(0), (probabilities + targets).sum(2).sum(0)});
}

at::Tensor dice_loss(const at::Tensor& overlaps) { return 1 - ((2 * overlaps[0] + 1) / (overlaps[1] + 1)).mean(); }

}  // namespace lockstep
