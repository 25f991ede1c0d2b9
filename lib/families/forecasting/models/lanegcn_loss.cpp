#include <ATen/ATen.h>

#include "lib/families/forecasting/models/lanegcn.h"

namespace lockstep::forecasting {

Sums sum_lanegcn_losses(const at::Tensor& paths, const at::Tensor& scores, const at::Tensor& headings,
                        const Batch& batch) {
  return sum_lanegcn_losses(paths, scores, headings, batch, {});
}

// This uses masks rather than selections, because the host would have to wait for the size of a selection.
Sums sum_lanegcn_losses(const at::Tensor& paths, const at::Tensor& scores, const at::Tensor& headings,
                        const Batch& batch, const LossSettings& settings) {
  constexpr double kNear = 2;
  constexpr double kMargin = 0.2;
  const at::Tensor future = batch["future"].to(paths.scalar_type());
  const at::Tensor truth = future.slice(2, 0, 2).unsqueeze(1);
  const at::Tensor present = future.select(2, 2).unsqueeze(1);
  const at::Tensor is_last = future.select(2, 3).unsqueeze(1);

  const at::Tensor misses = ((paths.detach() - truth).square().sum(3) * is_last).sum(2).sqrt();
  const auto [least, best] = misses.min(1, /*keepdim=*/true);
  const at::Tensor is_best = best == at::arange(misses.size(1), best.options());
  const auto of_best = [&](const at::Tensor& values) { return (values * is_best).sum(1, /*keepdim=*/true); };

  const at::Tensor errors = at::smooth_l1_loss(paths, truth.expand_as(paths), at::Reduction::None).sum(3);
  Sums sums{{"regression", of_best((errors * present).sum(2)).sum()}};
  if (settings.modes == "cross_entropy") {
    const at::Tensor targets =
        settings.mode_temperature > 0 ? (misses / -settings.mode_temperature).softmax(1) : is_best;
    sums["ranking"] = -(scores.log_softmax(1) * targets * is_last.sum(2)).sum() * settings.mode_weight;
  } else {
    // An actor without a future misses by 0 in every mode, and so has no pair.
    const at::Tensor costs =
        (kMargin - (of_best(scores) - scores)).relu() * ((least < kNear) & (misses - least > kMargin));
    sums["ranking"] = costs.sum() * settings.mode_weight;
    sums["ranked_pairs"] = (costs > 0).sum().to(costs.scalar_type());
  }
  if (headings.defined()) {
    const std::vector<at::Tensor> wanted = batch["headings"].to(paths.scalar_type()).split(1, 1);
    sums["angular"] = (at::smooth_l1_loss(of_best(headings), wanted[0], at::Reduction::None) * wanted[1]).sum();
  }
  return sums;
}

}  // namespace lockstep::forecasting
