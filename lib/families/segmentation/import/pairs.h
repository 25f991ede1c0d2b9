#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/families/segmentation/import/class_table.h"

namespace lockstep::segmentation {

struct Pair {
  Path image;
  Path mask;         ///< If it does not exist, the pair is a bad item.
  std::string name;  ///< Relative to the source, so that the content hash does not depend on the source's location.
};

using PairsBySplit = std::map<std::string, std::vector<Pair>>;

/// Returns items that decode each image and its mask, in the depth that the images need. All images must have as many
/// bands as the first. Collective.
Splits pair_items(PairsBySplit by_split, ClassTable table, const ImportRequest& request);
/// Does the same for images of 8 bits and masks of class numbers, without looking at the files first.
Splits pair_items(std::map<std::string, std::vector<Pair>> by_split, const ClassTable& table);

Importer masks_importer();
Importer flair_importer();
Importer hdf5_importer();

}  // namespace lockstep::segmentation
