#pragma once

// Reads a table of images and their labels. docs/classification.md says how its columns are found.

#include <optional>
#include <string>
#include <vector>

#include "lib/core/files.h"

namespace lockstep::classification {

struct ListFile {
  struct Entry {
    std::string image;
    std::string label;  ///< A class number or a class name.
    int64_t line = 0;
  };

  std::vector<Entry> entries;
  std::vector<std::string> one_hot_names;  ///< If the table has a column for each class, their names in its order.

  /// `columns` is the value of --columns.
  static ListFile read(const Path& path, const std::optional<std::string>& columns);
};

}  // namespace lockstep::classification
