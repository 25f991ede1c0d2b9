#pragma once

#include <string>
#include <vector>

#include "lib/core/config.h"
#include "lib/core/json.h"

namespace lockstep {

/// What a run has left in its folder.
struct RunRecord {
  struct Picture {
    std::vector<std::string> pngs;
    std::string caption;
  };

  std::string name;
  Json summary;
  Json scores;  ///< Those of the last validation, with their details.
  Config settings;
  std::vector<Json> metrics;
  std::vector<Picture> pictures;
  std::string why_no_pictures;

  /// Throws an InputError if the folder holds no run.
  static RunRecord read(const Path& folder);

  /// The scores of runs that differ in their fold and nothing else, weighted by their samples; a record for each such
  /// set.
  static std::vector<RunRecord> pool_folds(const std::vector<RunRecord>& runs);
};

}  // namespace lockstep
