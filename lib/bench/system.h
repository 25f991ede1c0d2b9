#pragma once

#include "lib/comm/world.h"

namespace lockstep {

/// The hardware of rank 0, the size of the job, and the versions of all that a measurement depends on.
Json describe_system(const World& world);

}  // namespace lockstep
