#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/families/segmentation/import/class_table.h"

namespace lockstep::segmentation {

struct Pair {
  Path image;
  Path mask;
  std::string name;  ///< Relative to the source, so that the content hash does not depend on the source's location.
};

/// Returns items that decode each image and its mask. All images must have as many bands as the first.
Splits pair_items(std::map<std::string, std::vector<Pair>> by_split, const ClassTable& table);

Importer masks_importer();
Importer flair_importer();
Importer hdf5_importer();

}  // namespace lockstep::segmentation
