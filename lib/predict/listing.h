#pragma once

#include "lib/family/predictor.h"
#include "lib/report/log.h"

namespace lockstep::predict {

/// What the user asked to predict: a file, a folder, or a packed split.
struct Input {
  Path path;
  std::shared_ptr<const Reader> split;  ///< Null unless it is a packed split.
};

/// One sample, as rank 0 lists it and tells the other ranks.
struct Item {
  std::string name;
  size_t input = 0;   ///< The index of its Input.
  int64_t index = 0;  ///< In a packed split.
  std::string key;    ///< Identifies it in the journal.
  std::vector<Path> files;
  std::vector<Path> outputs;
  std::string case_name;  ///< PredictionFiles::case_name, or else the file's path.

  std::string to_bytes() const;
  static Item from_bytes(std::string_view bytes);
};

struct Listing {
  std::vector<Item> items;
  std::vector<std::string> faults;  ///< Of the inputs that `skip_bad` has left out.
};

/// The Item::case_name of each sample of a packed split. Samples without names are told apart by the split's content.
std::vector<std::string> list_case_names(const Reader& split);

/// Lists the samples in a fixed order. The outputs of a folder's files keep their relative paths under `output_folder`;
/// without one, the items have no outputs. Logs the files that it passes over.
Listing list_items(std::span<const Input> inputs, const std::optional<Path>& output_folder, const Predictor& predictor,
                   const std::string& family, bool skip_bad, Log& log);

}  // namespace lockstep::predict
