#pragma once

#include "lib/bench/settings.h"
#include "lib/comm/world.h"
#include "lib/report/log.h"

namespace lockstep {

/// Times each kind of collective between the ranks' devices over a range of sizes, and checks the results. Bandwidths
/// are defined as in nccl-tests, and "wrong_values" counts incorrect elements. Collective.
Json bench_collectives(const BenchSettings& settings, World& world, Log& log);

}  // namespace lockstep
