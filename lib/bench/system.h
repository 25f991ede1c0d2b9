#pragma once

#include "lib/comm/world.h"

namespace lockstep {

/// Describes rank 0's hardware, the size of the job, and the versions of the software that a measurement depends on.
Json describe_system(const World& world);

}  // namespace lockstep
