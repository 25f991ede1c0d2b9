#pragma once

// The measurements of `trainer doctor`. All are collective, and return the results of all ranks.

#include "lib/comm/world.h"

namespace lockstep::doctor {

/// Multiplies matrices on all ranks at the same time. Returns for each rank "flop_per_second", the same figure over the
/// first and last tenth of the time ("early", "late"), and "cpu_share", the fraction of time its threads were
/// scheduled.
Json probe_compute(double seconds, int threads, World& world);

/// Sends data in both directions between pairs of ranks. Returns for each pair "ranks", "crosses_hosts",
/// "bytes_per_second" in each direction, "latency_seconds", "transport", and "rated_bytes_per_second" (the interface's
/// nominal speed for sockets, otherwise 0). Within a host each rank is paired with a few others; between hosts, up to
/// eight ranks of each host take part in turn. Pairs that share no rank are measured at the same time.
Json probe_links(World& world);

/// Measures storage from each host, bypassing the page cache. Returns for each host "rank" and "read_bytes_per_second"
/// for `files`. If `files` is empty, it uses a temporary file in `folder` and also returns "write_bytes_per_second",
/// and "is_right", whether the file reads back as it was written.
Json probe_storage(const std::vector<Path>& files, const Path& folder, World& world);

}  // namespace lockstep::doctor
