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

/// Returns items that store each file's bytes unchanged, after checking that it decodes.
std::unique_ptr<Items> image_file_items(Path root, std::vector<LabelledFile> files, const Classes& classes);

}  // namespace lockstep::classification
