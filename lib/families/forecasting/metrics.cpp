#include "lib/families/forecasting/metrics.h"

#include <ATen/ATen.h>
#include "lib/family/score_details.h"

namespace lockstep::forecasting {
namespace {

constexpr double kMiss = 2;

/// Returns the mean error, the final error, and whether the final error is a miss, for one mode of `errors`, [scenes,
/// modes, steps].
at::Tensor of_mode(const at::Tensor& errors, const at::Tensor& mode) {
  const at::Tensor last = errors.select(2, -1).gather(1, mode);
  return at::cat({errors.mean(2).gather(1, mode), last, last.le(kMiss).logical_not().to(at::kDouble)}, 1);
}

}  // namespace

Place recent_velocity(const Scene& scene) {
  constexpr int64_t kSteps = 5;
  return scene.agent_at(scene.horizon.observed - 1 - kSteps) * (-1.0 / kSteps);
}

at::Tensor score_forecast(const Forecast& forecast, const at::Tensor& truth, const at::Tensor& velocities) {
  const auto errors_of = [&](const at::Tensor& paths) { return (paths - truth.unsqueeze(1)).square().sum(3).sqrt(); };
  const at::Tensor errors = errors_of(forecast.paths.to(at::kDouble));
  const at::Tensor nearest = errors.select(2, -1).argmin(1, /*keepdim=*/true);
  const at::Tensor of_nearest = of_mode(errors, nearest);
  const at::Tensor chance = forecast.scores.to(at::kDouble).softmax(1).gather(1, nearest);
  const at::Tensor steps = at::arange(1, truth.size(1) + 1, truth.options()).view({1, 1, -1, 1});
  return at::cat({of_nearest, of_nearest.narrow(1, 1, 1) + (1 - chance).square(),
                  of_mode(errors, forecast.scores.argmax(1, /*keepdim=*/true)),
                  of_mode(errors_of(steps * velocities.view({-1, 1, 1, 2})), at::zeros_like(nearest))},
                 1);
}

Json summarise_scenes(const at::Tensor& rows) {
  const at::Tensor sums = rows.sum(0);
  Json scores;
  Json details = {{"worst", list_worst(rows.select(1, 1), {kScores[1], false})}};
  for (int64_t i = 0; i < std::ssize(kScores); ++i) {
    const std::string name = kScores[i];
    scores[name] = (sums[i] / rows.size(0)).item<double>();
    if (!name.starts_with("constant_velocity")) details["standard_error"][name] = standard_error(rows.select(1, i));
  }
  scores[kScoreDetails] = details;
  return scores;
}

}  // namespace lockstep::forecasting
