#include "lib/families/points/metrics.h"

#include <ATen/ATen.h>

#include "lib/families/points/loss.h"
#include "lib/family/score_details.h"

namespace lockstep::points {
namespace {

/// The columns of a row. One more column follows them and holds the category.
constexpr std::array<std::string_view, 5> kScores{"loss", "chamfer", "chamfer_input", "hausdorff", "fscore"};

at::Tensor in_unit_sphere(const at::Tensor& cloud) {
  const at::Tensor centred = cloud - cloud.mean(1, /*keepdim=*/true);
  return centred / at::linalg_vector_norm(centred, 2, 2).max().clamp_min(1e-30);
}

}  // namespace

void Metrics::declare(Schema& schema) {
  schema
      .add("validate.fscore_distance", fscore_distance,
           "Distance threshold of the F-score, in the clouds' coordinates: a point is a hit if the other cloud has a "
           "point nearer than this")
      .at_least(0);
  schema.add("validate.unit_sphere", unit_sphere,
             "Before computing the metrics, centre each cloud and scale it to radius 1, as PU-GCN's benchmark does");
}

ScoreLayout Metrics::layout() {
  return {0, kScores.size() + 1, {{"chamfer", false}, {"hausdorff", false}, {"fscore"}, {"loss", false}}};
}

at::Tensor Metrics::score(const at::Tensor& input, const at::Tensor& output, const at::Tensor& target,
                          const at::Tensor& category, const at::Tensor& loss) const {
  const auto to_target = [&](const at::Tensor& cloud) {
    return unit_sphere ? ops::Chamfer(in_unit_sphere(cloud), in_unit_sphere(target)) : ops::Chamfer(cloud, target);
  };
  // In float64, where the order of a sum, and so the number of threads, hardly shows.
  const auto mean = [](const at::Tensor& values) { return values.to(at::kDouble).mean(); };
  const auto chamfer = [&](const ops::Chamfer& gaps) {
    return (mean(gaps.from_first) + mean(gaps.from_second)) * kDistanceScale;
  };
  const ops::Chamfer gaps = to_target(output);
  const at::Tensor precision = mean(gaps.from_first < fscore_distance * fscore_distance);
  const at::Tensor recall = mean(gaps.from_second < fscore_distance * fscore_distance);
  return at::stack({mean(loss), chamfer(gaps), chamfer(to_target(input)),
                    mean(gaps.from_first.max() + gaps.from_second.max()) * kDistanceScale,
                    2 * precision * recall / (precision + recall).clamp_min(1e-300), mean(category)})
      .unsqueeze(0);
}

Json Metrics::summarise(const at::Tensor& rows) {
  const at::Tensor categories = rows.select(1, -1);
  Json scores;
  for (int64_t i = 0; const std::string_view name : kScores) scores[name] = rows.select(1, i++).mean().item<double>();
  for (int64_t category = 0; category <= categories.max().item<int64_t>(); ++category) {
    const at::Tensor cases = rows.index_select(0, (categories == category).nonzero().flatten());
    for (int64_t i = 1; i < std::ssize(kScores); ++i) {
      scores[fmt::format("class_{}", kScores[i])].push_back(
          cases.size(0) > 0 ? Json(cases.select(1, i).mean().item<double>()) : Json());
    }
  }
  Json& details = scores[kScoreDetails] = {{"worst", list_worst(rows.select(1, 1), {"chamfer", false})}};
  for (int64_t i = 0; const std::string_view name : kScores)
    details["standard_error"][name] = standard_error(rows.select(1, i++));
  return scores;
}

}  // namespace lockstep::points
