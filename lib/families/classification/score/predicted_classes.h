#pragma once

// Reads a classifier's results: a table of ours or of another program, our HDF5 file, or our JSON files.

#include "lib/family/file_scorer.h"

namespace lockstep::classification {

struct PredictedClasses {
  struct Entry {
    std::string image;
    std::vector<size_t> ranked;  ///< Indices into `classes`, the most probable first, and at most five.
  };
  struct Class {
    std::string text;               ///< A name or a number, as the file has it.
    std::optional<int64_t> number;  ///< If the file tells it, such as by the position of a column.
  };

  std::vector<Entry> entries;
  std::vector<Class> classes;
  bool lists_all_classes = false;  ///< `classes` then has all of the model's, in its order.

  static PredictedClasses read(const ScoreRequest& request);
};

bool is_prediction_file(const Path& file, bool is_alone);

}  // namespace lockstep::classification
