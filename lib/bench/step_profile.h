#pragma once

#include <span>

#include "lib/comm/world.h"
#include "lib/core/timeline.h"

namespace lockstep {

/// Returns one rank's mean seconds per step for "data", "compute", "optimiser", and the "communication" that is not
/// overlapped with computation. `host_waited` is the total time that the host waited for other ranks.
Json profile_steps(std::span<const timeline::Interval> intervals, double host_waited);

/// Returns each gradient bucket's "bytes", and "ready_seconds": the mean time from when the step had its data until the
/// bucket was ready.
Json profile_buckets(std::span<const timeline::Interval> intervals);

/// Gathers all ranks' intervals, which rank 0 writes as a trace for Chrome's or Perfetto's viewer. Collective.
void write_trace(const Path& path, std::span<const timeline::Interval> intervals, World& world);

}  // namespace lockstep
