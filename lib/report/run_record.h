#pragma once

#include <string>
#include <vector>

#include "lib/core/config.h"
#include "lib/core/json.h"

namespace lockstep {

/// The results of a run, as read from its folder.
struct RunRecord {
  struct Picture {
    std::vector<std::string> pngs;
    std::string caption;
  };

  std::string name;
  Json summary;
  Json scores;  ///< The metrics of the last validation, with their details.
  Config settings;
  std::vector<Json> metrics;
  std::vector<Picture> pictures;
  std::string why_no_pictures;
  Json best = Json::object();         ///< The "step", "score" and "value" of the best checkpoint, if there is one.
  Json best_scores = Json::object();  ///< Its metrics, with their details if the run has recorded them.
  bool higher_is_better = true;       ///< Of the metric that `best` names.
  std::string validation_data;        ///< Runs can be ranked against each other if this is equal.

  /// The best checkpoint's scores, or else the last ones.
  const Json& shown_scores() const { return best_scores.empty() ? scores : best_scores; }
  /// The readable names of the classes in the lists by class.
  Json class_names() const;

  /// Throws an InputError if the folder holds no run.
  static RunRecord read(const Path& folder);

  /// Combines cross-validation runs. Returns one record for each group of runs that differ only in data.fold, with
  /// their metrics averaged and weighted by sample count.
  static std::vector<RunRecord> pool_folds(const std::vector<RunRecord>& runs);
};

}  // namespace lockstep
