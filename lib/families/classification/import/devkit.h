#pragma once

#include "lib/families/classification/records.h"

namespace lockstep::classification {

/// The classes and validation labels of ILSVRC 2012's development kit. Classes are numbered in the order of their
/// WordNet ids, as is usual; the kit's own numbers are different.
struct Devkit {
  std::map<std::string, int64_t> labels;  ///< The label of each WordNet id.
  Classes classes;
  std::vector<int64_t> validation_labels;  ///< The labels of validation images 1, 2 and so on.

  /// Reads the kit's .tar.gz file, or the folder that it unpacks to.
  static Devkit read(const Path& path);
};

}  // namespace lockstep::classification
