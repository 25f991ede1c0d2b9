#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/data/importer.h"
#include "lib/families/classification/records.h"

namespace lockstep::classification {

struct LabelledFile {
  std::string name;  ///< Relative to the root, so that the content hash does not depend on the root's location.
  int64_t label = 0;
};

struct ListedSplit {
  Path root;
  std::vector<LabelledFile> files;
};

/// Returns items that store JPEG and PNG files unchanged, other 8-bit files as PNG, and deeper ones as pixels.
/// Collective.
Splits image_file_splits(std::map<std::string, ListedSplit> listed, const Classes& classes,
                         const ImportRequest& request);

/// Returns items of 8-bit files, without looking at the files first.
std::unique_ptr<Items> image_file_items(Path root, std::vector<LabelledFile> files, const Classes& classes);

}  // namespace lockstep::classification
