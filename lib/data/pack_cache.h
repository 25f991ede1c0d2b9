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

/// The folder of one split with all of the source's items. It is named after what the files are now, so all runs on
/// them share it, and the first packs it while the others wait. Collective.
Path pack_once(const CacheRequest& request, World& world, Log& log);

}  // namespace lockstep
