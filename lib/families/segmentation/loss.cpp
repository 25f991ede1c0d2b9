#include "lib/families/segmentation/loss.h"

#include <ATen/ATen.h>

#include "lib/family/averages.h"
#include "lib/ops/resize.h"
#include "lib/ops/upsampled_loss.h"

namespace lockstep::segmentation {
namespace {

/// [N, C, h, w] -> [N, P, P] for its P positions, after each channel has been scaled to length 1.
at::Tensor affinities(const at::Tensor& features) {
  const at::Tensor rows = features.movedim(1, -1).flatten(1, 2);
  const at::Tensor scaled = rows / (at::linalg_vector_norm(rows, 2, 1, /*keepdim=*/true) + 1e-6);
  return at::bmm(scaled, scaled.transpose(1, 2)).to(features.scalar_type());
}

/// The losses of the main head. Unless they are the cross-entropy alone, they need its logits at full size.
Sums sum_main_losses(const at::Tensor& logits, const at::Tensor& masks, const ClassLoss& loss) {
  if (loss.is_plain() && loss.dice_weight == 0) return {{"ce_out", ops::upsampled_cross_entropy(logits, masks)}};
  // With the classes outermost, LibTorch's softmax and sums work on whole vectors of pixels.
  const at::Tensor resized = ops::resize_bilinear(logits.contiguous(), masks.sizes().slice(1)).flatten(2);
  const at::Tensor classes = at::arange(logits.size(1), masks.options()).unsqueeze(1);
  const at::Tensor targets = masks.flatten(1).unsqueeze(1).eq(classes).to(logits.scalar_type());
  Sums sums = loss.sum(resized, targets);
  sums["ce_out"] = sums.extract("ce").mapped();
  if (loss.dice_weight > 0) sums["dice_loss"] = sum_overlaps(resized, targets);
  return sums;
}

}  // namespace

LossLayout make_loss_layout(const Settings& settings) {
  if (has_user_loss(settings.model.arch, settings.model.script)) return user_loss_layout();
  const ClassLoss& loss = settings.loss;
  LossLayout layout{.terms = {{"ce_out", loss.cross_entropy_weight}}, .counts = {"pixels"}, .replayable = true};
  for (const auto& [name, weight] : loss.further_terms()) layout.terms.push_back({name, weight});
  if (loss.dice_weight > 0) {
    layout.terms.push_back({"dice_loss", loss.dice_weight, /*of_global_sums=*/true});
    layout.global_sums.push_back({"dice_loss", {2, settings.model.classes.value()}});
  }
  if (is_user_model(settings.model.arch)) return layout;
  for (const char* head : {"ce_deep", "ce_aux16", "ce_aux8", "ce_aux"})
    layout.terms.push_back({head, settings.auxiliary_weight});
  layout.terms.insert(layout.terms.end(), {{"recon"}, {"affinity", settings.affinity_weight}});
  return layout;
}

Sums sum_losses(const IsdNet::Outputs& outputs, const at::Tensor& masks, const Settings& settings,
                at::ScalarType type) {
  const auto entropy = [&](const at::Tensor& logits) { return ops::upsampled_cross_entropy(logits.to(type), masks); };
  Sums sums = sum_main_losses(outputs.out.to(type), masks, settings.loss);
  if (!outputs.deep.defined()) return sums;
  // All samples have one size, so the sum of their means is their number times the mean of all.
  const auto samples = static_cast<double>(masks.size(0));
  sums.insert(
      {{"ce_deep", entropy(outputs.deep)},
       {"ce_aux16", entropy(outputs.aux16)},
       {"ce_aux8", entropy(outputs.aux8)},
       {"ce_aux", entropy(outputs.aux)},
       {"recon", at::mse_loss(outputs.reconstruction.to(type), outputs.residuals) * (settings.recon_weight * samples)},
       {"affinity",
        at::l1_loss(affinities(outputs.deep_features.to(type)), affinities(outputs.fine_features.to(type))) *
            samples}});
  return sums;
}

Terms normalise_losses(const Sums& sums, const Counts& counts) {
  if (!sums.contains("ce_out")) return means_over_samples(sums, counts);  // The user's own loss.
  const at::Tensor pixels = counts.at("pixels").clamp_min(1);             // If all are ignored, the sums are 0 too.
  Terms terms;
  for (const auto& [name, sum] : sums) {
    const bool is_of_samples = name == "recon" || name == "affinity";
    terms[name] = name == "dice_loss" ? dice_loss(sum) : sum / (is_of_samples ? counts.at("samples") : pixels);
  }
  return terms;
}

}  // namespace lockstep::segmentation
