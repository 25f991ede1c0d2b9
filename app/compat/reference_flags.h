#pragma once

// The flags that users of the reference scripts have in their sbatch files.

#include "app/command.h"

namespace lockstep {

std::vector<Flag> reference_flags();

/// The settings that they stand for. Notes those that have no effect.
Config settings_of_flags(const Arguments& arguments, const FamilyEntry& family, Log& log);

}  // namespace lockstep
