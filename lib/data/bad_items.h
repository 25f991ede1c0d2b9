#pragma once

#include "lib/comm/world.h"
#include "lib/data/importer.h"

namespace lockstep {

struct SoundItems {
  std::unique_ptr<Items> items;
  std::vector<std::string> faults;  ///< The error message of each item that was left out.
};

/// Converts every item once, and leaves out the items whose conversion fails. Collective.
SoundItems without_bad_items(std::unique_ptr<Items> items, World& world, Log& log);

}  // namespace lockstep
