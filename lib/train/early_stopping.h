#pragma once

// Both functions depend on their arguments alone. So all ranks agree, and a run that has stopped early trains on if it
// is resumed with more patience or a higher target.

#include "lib/train/checkpoint/checkpoint.h"
#include "lib/train/settings.h"

namespace lockstep {

bool has_reached_target(const ValidateSettings& settings, const RunState& state, bool higher_is_better);

/// Says why validate.target or validate.patience ends the run now, or returns an empty string.
std::string reason_to_stop_early(const ValidateSettings& settings, const RunState& state, bool higher_is_better);

}  // namespace lockstep
