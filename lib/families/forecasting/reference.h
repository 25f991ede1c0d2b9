#pragma once

#include "lib/family/translation.h"

namespace lockstep::forecasting {

/// The flat YAML of the Auto-Trajectory-Prediction-Devkit, which has an `experiment_name`.
std::optional<Translation> translate_reference(const Config& file, int ranks);

}  // namespace lockstep::forecasting
