#include "lib/families/fields/metrics.h"

#include "lib/family/averages.h"
#include "lib/family/score_details.h"

namespace lockstep::fields {
namespace {

int64_t count_metrics(bool has_latitudes) { return std::ssize(kMetrics) - (has_latitudes ? 0 : 1); }

}  // namespace

at::Tensor latitude_weights(const at::Tensor& latitudes, int64_t latitude_axis, int64_t grid_axes) {
  const at::Tensor cosines = latitudes.to(at::kDouble).deg2rad().cos().clamp_min(0);
  Shape shape(grid_axes + 1, 1);
  shape[latitude_axis + 1] = -1;
  return (cosines / cosines.mean(-1, /*keepdim=*/true)).unflatten(-1, shape);
}

at::Tensor measure_errors(const at::Tensor& predicted, const at::Tensor& truth, const at::Tensor& weights) {
  const at::Tensor exact = truth.to(at::kDouble);
  const at::Tensor error = predicted - exact;
  const at::Tensor is_valid = ~error.isnan();
  const at::Tensor cells = is_valid.flatten(2).sum(2);
  const auto sum = [&](const at::Tensor& values) { return at::where(is_valid, values, 0).flatten(2).sum(2); };
  const at::Tensor squares = sum(error.square()) / cells;
  Shape by_field(truth.dim(), 1);
  std::ranges::copy(cells.sizes(), by_field.begin());
  const at::Tensor variance = sum((exact - (sum(exact) / cells).view(by_field)).square()) / (cells - 1);
  constexpr double kLeastVariance = 1e-7;  // As in The Well.
  // A relative error has no meaning for a field of zeros.
  const at::Tensor size = sum(exact.square()) / cells;
  return at::stack({squares.sqrt(), sum(error.abs()) / cells, (squares / size.masked_fill(size == 0, NAN)).sqrt(),
                    (squares / (variance + kLeastVariance)).sqrt(),
                    (weights.defined() ? sum(weights * error.square()) / cells : squares).sqrt()},
                   1);
}

void add_metrics(Json& scores, const at::Tensor& errors, const std::string& prefix, bool has_latitudes) {
  const at::Tensor by_channel = errors.nanmean(0);
  for (int64_t i = 0; i < count_metrics(has_latitudes); ++i) {
    scores[prefix + kMetrics[i]] = by_channel[i].nanmean().item<double>();
    scores["channel_" + prefix + kMetrics[i]] = list_class_metrics(by_channel[i]);
  }
}

void add_metrics_by_lead(Json& scores, const at::Tensor& errors, const std::string& prefix, bool has_latitudes) {
  for (int64_t i = 0; i < count_metrics(has_latitudes); ++i)
    scores["lead_" + prefix + kMetrics[i]] = list_class_metrics(errors.select(2, i).nanmean(0));
}

void add_metrics_of_numbers(Json& scores, const at::Tensor& predicted, const at::Tensor& truth) {
  add_metrics(scores, measure_errors(predicted.t().unsqueeze(0), truth.t().unsqueeze(0), {}), "",
              /*has_latitudes=*/false);
  scores[kScoreDetails] = {{"worst", list_worst((predicted - truth).abs().nanmean(1), {"mae", false})}};
}

Json describe_errors(const at::Tensor& errors) {
  Json details;
  for (int64_t i = 0; i < count_metrics(/*has_latitudes=*/false); ++i)
    details["standard_error"][kMetrics[i]] = standard_error(errors.select(1, i));
  // Only the VRMSE can be averaged over channels with different units.
  const int64_t ranking = errors.size(2) > 1 ? 3 : 0;
  details["worst"] = list_worst(errors.select(1, ranking).nanmean(1), {kMetrics[ranking], false});
  return details;
}

}  // namespace lockstep::fields
