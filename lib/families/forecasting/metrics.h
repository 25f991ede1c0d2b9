#pragma once

#include "lib/families/forecasting/models/forecaster.h"

namespace lockstep::forecasting {

/// The names of the columns that score_forecast() gives.
constexpr std::array kScores{"min_ade",
                             "min_fde",
                             "miss_rate",
                             "brier_min_fde",
                             "min_ade_1",
                             "min_fde_1",
                             "miss_rate_1",
                             "constant_velocity_ade",
                             "constant_velocity_fde",
                             "constant_velocity_miss_rate"};

/// The agent's mean velocity over its last five observed steps, in metres per step.
Place recent_velocity(const Scene& scene);

/// Returns the metrics as float64 [scenes, kScores]. `truth` is [scenes, steps, 2], and `velocities` is [scenes, 2].
at::Tensor score_forecast(const Forecast& forecast, const at::Tensor& truth, const at::Tensor& velocities);

/// The mean of each of kScores, which are the first columns of `rows`, with the details.
Json summarise_scenes(const at::Tensor& rows);

}  // namespace lockstep::forecasting
