#pragma once

#include "lib/bench/settings.h"
#include "lib/comm/world.h"
#include "lib/report/log.h"

namespace lockstep {

/// Times each kind of collective between the ranks' devices over a range of sizes, with the bandwidths of nccl-tests,
/// and checks the values. "wrong_values" counts those that are not right. Collective.
Json bench_collectives(const BenchSettings& settings, World& world, Log& log);

}  // namespace lockstep
