#pragma once

#include "lib/comm/communicator.h"
#include "lib/core/files.h"

namespace lockstep {

/// Returns the text of a split's manifest, or throws as read_manifest_text() does. One rank of each host reads it,
/// because a path may lead to another copy on each host. Only if those differ do all ranks read their own. Collective.
std::string read_manifest_together(const Path& data, const std::string& split, Communicator& comm);

}  // namespace lockstep
