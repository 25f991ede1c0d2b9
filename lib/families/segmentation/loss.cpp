#include "lib/families/segmentation/loss.h"

#include <ATen/ATen.h>

#include "lib/family/averages.h"
#include "lib/ops/upsampled_loss.h"

namespace lockstep::segmentation {
namespace {

/// [N, C, h, w] -> [N, P, P] for its P positions, after each channel has been scaled to length 1.
at::Tensor affinities(const at::Tensor& features) {
  const at::Tensor rows = features.movedim(1, -1).flatten(1, 2);
  const at::Tensor scaled = rows / (at::linalg_vector_norm(rows, 2, 1, /*keepdim=*/true) + 1e-6);
  return at::bmm(scaled, scaled.transpose(1, 2)).to(features.scalar_type());
}

}  // namespace

LossLayout make_loss_layout(const Settings& settings) {
  if (has_user_loss(settings.model.arch, settings.model.script)) return user_loss_layout();
  if (is_user_model(settings.model.arch)) return {.terms = {{"ce_out"}}, .counts = {"pixels"}, .replayable = true};
  const double auxiliary = settings.auxiliary_weight;
  return {.terms = {{"ce_out"},
                    {"ce_deep", auxiliary},
                    {"ce_aux16", auxiliary},
                    {"ce_aux8", auxiliary},
                    {"ce_aux", auxiliary},
                    {"recon"},
                    {"affinity", settings.affinity_weight}},
          .counts = {"pixels"},
          .replayable = true};
}

Sums sum_losses(const IsdNet::Outputs& outputs, const at::Tensor& masks, const Settings& settings,
                at::ScalarType type) {
  const auto entropy = [&](const at::Tensor& logits) { return ops::upsampled_cross_entropy(logits.to(type), masks); };
  if (!outputs.deep.defined()) return {{"ce_out", entropy(outputs.out)}};
  // All samples have one size, so the sum of their means is their number times the mean of all.
  const auto samples = static_cast<double>(masks.size(0));
  return {
      {"ce_out", entropy(outputs.out)},
      {"ce_deep", entropy(outputs.deep)},
      {"ce_aux16", entropy(outputs.aux16)},
      {"ce_aux8", entropy(outputs.aux8)},
      {"ce_aux", entropy(outputs.aux)},
      {"recon", at::mse_loss(outputs.reconstruction.to(type), outputs.residuals) * (settings.recon_weight * samples)},
      {"affinity",
       at::l1_loss(affinities(outputs.deep_features.to(type)), affinities(outputs.fine_features.to(type))) * samples}};
}

Terms normalise_losses(const Sums& sums, const Counts& counts) {
  if (!sums.contains("ce_out")) return means_over_samples(sums, counts);  // The user's own loss.
  const at::Tensor pixels = counts.at("pixels").clamp_min(1);             // If all are ignored, the sums are 0 too.
  Terms terms;
  for (const auto& [name, sum] : sums) terms[name] = sum / (name.starts_with("ce_") ? pixels : counts.at("samples"));
  return terms;
}

}  // namespace lockstep::segmentation
