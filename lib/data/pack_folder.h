#pragma once

#include <string>

#include "data_hdf5/format.h"

namespace lockstep {

std::string shard_name(int64_t number);

/// The lock on a split's folder from the start of packing to its commit. Only rank 0 holds it.
class PackFolder {
 public:
  /// Throws an InputError unless the folder is missing, empty, or an unfinished attempt on the same source.
  static void check_free(const Path& folder, const std::string& source);

  /// Marks the folder as unfinished. Throws an InputError if another process is packing into it.
  PackFolder(Path folder, const std::string& source);

  void commit(const Manifest& manifest);

 private:
  Path folder_;
  File marker_;
};

}  // namespace lockstep
