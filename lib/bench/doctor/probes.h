#pragma once

// The doctor's measurements. All are collective, and return those of all ranks.

#include "lib/comm/world.h"

namespace lockstep::doctor {

/// For each rank, multiplying matrices at the same time: "flop_per_second", the same over its first and last tenth
/// ("early", "late"), and "cpu_share", the part of its threads' time in which the system let them run.
Json probe_compute(double seconds, int threads, World& world);

/// For pairs of ranks, sending both ways at once: "ranks", "crosses_hosts", "bytes_per_second" each way,
/// "latency_seconds", "transport", and for sockets their interface's "rated_bytes_per_second", or 0. Within a host each
/// rank meets a few others; between hosts the first ranks do. Pairs that share no rank go at the same time.
Json probe_links(World& world);

/// For each host, past the page cache: "rank", "read_bytes_per_second" from `files`, or without any from a file that it
/// writes to `folder` and removes, then with "write_bytes_per_second".
Json probe_storage(const std::vector<Path>& files, const Path& folder, World& world);

}  // namespace lockstep::doctor
