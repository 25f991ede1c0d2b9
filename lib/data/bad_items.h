#pragma once

#include "lib/comm/world.h"
#include "lib/data/importer.h"

namespace lockstep {

struct SoundItems {
  std::unique_ptr<Items> items;
  std::vector<std::string> faults;  ///< Of those that were left out.
};

/// Converts every item once, to find those that cannot be. Collective.
SoundItems without_bad_items(std::unique_ptr<Items> items, World& world, Log& log);

}  // namespace lockstep
