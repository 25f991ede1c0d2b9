#pragma once

// The flags that users of the reference scripts have in their sbatch files.

#include "app/command.h"

namespace lockstep {

std::vector<Flag> reference_flags();

/// The settings that the given flags stand for. It logs a note for each flag that has no effect.
Config settings_of_flags(const Arguments& arguments, const FamilyEntry& family, Log& log);

/// What release 089d0d6 made of those flags, where that differs. A run that began so keeps these values.
Config alternatives_of_flags(const Arguments& arguments);

}  // namespace lockstep
