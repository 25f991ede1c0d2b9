#pragma once

// How many threads a rank uses. The defaults depend on whether it has a GPU, so the device must be open.

#include "lib/comm/world.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// The OpenMP threads that run the forward and backward passes.
int compute_threads(const RunSettings& settings, const World& world);

/// The threads that read, decode and augment samples.
int loader_threads(const RunSettings& settings, const World& world);

}  // namespace lockstep
