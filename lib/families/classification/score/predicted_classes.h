#pragma once

// Reads a classifier's results: a table of ours or of another program, our HDF5 file, or our JSON files.

#include "lib/family/file_scorer.h"

namespace lockstep::classification {

struct PredictedClasses {
  static constexpr size_t kMostRanked = 5;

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

  std::map<std::string, size_t> indices;  ///< Of `classes`, by their text.

  static PredictedClasses read(const ScoreRequest& request);

  /// Adds the class if it is new.
  size_t index_of(std::string_view text, std::optional<int64_t> number = std::nullopt);
  void set_all_classes(const std::vector<std::string>& texts, const Path& file);
  /// The indices of the highest scores.
  static std::vector<size_t> rank(std::span<const double> scores);
};

/// Reads a text table; docs/results.md says how its columns are found. `class_column` is the value of --predicted.
PredictedClasses read_predicted_table(const Path& path, const std::optional<std::string>& class_column);

bool is_prediction_file(const Path& file, bool is_alone);

}  // namespace lockstep::classification
