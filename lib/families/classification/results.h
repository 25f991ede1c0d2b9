#pragma once

// The forms in which trainer predict writes a classifier's results; docs/results.md describes them.

#include "lib/family/predictor.h"

namespace lockstep::classification {

/// The heading of a column with one class's probabilities is this, followed by the class's id.
constexpr std::string_view kProbabilityPrefix = "prob_";

class ResultFormat {
 public:
  enum class Kind { json_files, csv, hdf5 };

  /// `ids` are the names that the data's labels use, and `names` the readable ones. Both have one for each class.
  ResultFormat(std::vector<std::string> ids, std::vector<std::string> names, std::optional<int64_t> top_k);

  /// `logits` is [samples, classes], and `embeddings` [samples, features] or undefined, both on the CPU. Returns what
  /// Predictor::predict() does, after writing the JSON files if that is the kind.
  std::vector<std::string> put(std::span<const PredictionSample> samples, const at::Tensor& logits,
                               const at::Tensor& embeddings) const;
  void write_table(const Path& path, std::span<const TableRecord> records) const;

  const std::vector<std::string>& names() const { return names_; }

  Kind kind = Kind::json_files;

 private:
  std::string write_json_file(const Path& path, std::span<const int64_t> ranked, std::span<const double> chances) const;
  std::string csv_heading() const;
  std::string csv_cells(std::span<const int64_t> ranked, std::span<const double> chances) const;
  void write_hdf5(const Path& path, std::span<const TableRecord> records) const;

  std::vector<std::string> ids_;
  std::vector<std::string> names_;
  std::vector<std::string> class_cells_;  // For each class, its id and, if any class has another, its readable name.
  std::optional<int64_t> top_k_;
};

}  // namespace lockstep::classification
