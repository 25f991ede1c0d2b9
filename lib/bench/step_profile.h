#pragma once

#include <span>

#include "lib/comm/world.h"
#include "lib/core/timeline.h"

namespace lockstep {

/// One rank's mean step: the seconds of "data", "compute", "communication" that no computing hides, and "optimiser".
/// `host_waited` is what the host has waited for other ranks in all.
Json profile_steps(std::span<const timeline::Interval> intervals, double host_waited);

/// Each gradient bucket's "bytes", and its mean "ready_seconds" after the step had its data.
Json profile_buckets(std::span<const timeline::Interval> intervals);

/// Collective. Rank 0 writes all ranks' intervals in the format of Chrome's and Perfetto's viewers.
void write_trace(const Path& path, std::span<const timeline::Interval> intervals, World& world);

}  // namespace lockstep
