#pragma once

#include "lib/families/classification/records.h"

namespace lockstep::classification {

/// What ILSVRC 2012's development kit says. Classes are numbered in the order of their WordNet ids, as everyone does;
/// the kit's own numbers are different.
struct Devkit {
  std::map<std::string, int64_t> labels;  ///< By WordNet id.
  Classes classes;
  std::vector<int64_t> validation_labels;  ///< Of image 1, 2, ...

  /// From the .tar.gz, or the folder that it unpacks to.
  static Devkit read(const Path& path);
};

}  // namespace lockstep::classification
