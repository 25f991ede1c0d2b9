#pragma once

#include "lib/comm/world.h"
#include "lib/report/log.h"

namespace lockstep {

/// Copies the packed split in `folder` to this host's `disk`, verifies the copy against its checksums, and returns the
/// copy's folder. One rank of each host copies, and skips the shards that an earlier job left there intact. On a host
/// without enough free space, it warns and returns `folder`. Collective.
Path stage_split(const Path& folder, const Path& disk, World& world, Log& log);

/// The same, but only so many hosts copy at a time, which spares the shared file system.
Path stage_split(const Path& folder, const Path& disk, int64_t hosts_at_once, World& world, Log& log);

}  // namespace lockstep
