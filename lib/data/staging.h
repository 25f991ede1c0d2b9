#pragma once

#include "lib/comm/world.h"
#include "lib/report/log.h"

namespace lockstep {

/// Copies the packed split in `folder` to this host's `disk`, reads it back against its checksums, and returns the
/// copy's folder. One rank of each host copies, and only what a job before has not left there whole. A host without
/// room keeps to `folder`, with a warning. Collective.
Path stage_split(const Path& folder, const Path& disk, World& world, Log& log);

}  // namespace lockstep
