#pragma once

#include "lib/bench/settings.h"
#include "lib/comm/world.h"
#include "lib/report/log.h"

namespace lockstep {

/// Times each kind of collective between the ranks' devices over a range of sizes, and checks the results. Bandwidths
/// are defined as in nccl-tests, and "wrong_values" counts incorrect elements. Collective.
Json bench_collectives(const BenchSettings& settings, World& world, Log& log);

/// One row of those results. It takes about half a second, or `most_rounds` collectives if that is less.
Json measure_collective(std::string_view kind, int64_t bytes, int64_t most_rounds, World& world);

}  // namespace lockstep
