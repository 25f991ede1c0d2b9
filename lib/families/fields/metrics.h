#pragma once

#include <ATen/core/Tensor.h>

#include "data_hdf5/record.h"
#include "lib/family/file_scorer.h"

namespace lockstep::fields {

constexpr std::array<const char*, 5> kMetrics{"rmse", "mae", "relative_l2", "vrmse", "latitude_rmse"};

/// Returns the weights that latitudes [..., rows] give to their rows, shaped for [..., channels, grid...].
at::Tensor latitude_weights(const at::Tensor& latitudes, int64_t latitude_axis, int64_t grid_axes);

/// Compares [N, channels, grid...] in physical units, without the cells where either side is NaN. Returns float64
/// [N, kMetrics, channels], which is NaN for a field without valid cells. `weights` may be undefined.
at::Tensor measure_errors(const at::Tensor& predicted, const at::Tensor& truth, const at::Tensor& weights);

/// Adds each metric's mean over the samples and then the channels as PREFIXNAME, and the values by channel as
/// channel_PREFIXNAME. `errors` is [N, kMetrics, channels].
void add_metrics(Json& scores, const at::Tensor& errors, const std::string& prefix, bool has_latitudes);
/// Adds the lists lead_PREFIXNAME. `errors` is [N, leads, kMetrics], averaged over the channels.
void add_metrics_by_lead(Json& scores, const at::Tensor& errors, const std::string& prefix, bool has_latitudes);
/// Adds the metrics of numbers [N, channels], whose samples take the place of a field's cells.
void add_metrics_of_numbers(Json& scores, const at::Tensor& predicted, const at::Tensor& truth);
/// Returns the standard errors and the worst samples.
Json describe_errors(const at::Tensor& errors);

FileScorer file_scorer();

}  // namespace lockstep::fields
