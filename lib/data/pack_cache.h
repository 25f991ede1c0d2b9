#pragma once

#include "lib/comm/world.h"
#include "lib/data/importer.h"

namespace lockstep {

struct CacheRequest {
  const Importer& importer;
  Path source;
  std::map<std::string, std::string> options;
  std::optional<Description> packed_train;
  Path cache;
};

/// Packs all of the source's items into one split in the cache, unless they are there already, and returns the split's
/// folder. The folder is named after a hash of the files' current state, so all runs on the same files share it. The
/// first run packs it while the others wait. Collective.
Path pack_once(const CacheRequest& request, World& world, Log& log);

}  // namespace lockstep
