#pragma once

#include "lib/family/translation.h"

namespace lockstep::forecasting {

/// Translates a flat YAML file of the Auto-Trajectory-Prediction-Devkit. Returns nothing if the file lacks its key
/// `experiment_name`.
std::optional<Translation> translate_reference(const Config& file, int ranks);

}  // namespace lockstep::forecasting
