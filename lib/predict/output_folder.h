#pragma once

// Rank 0's view of where the results go: what is finished, what may be replaced, and what is not this command's.

#include <set>

#include "lib/core/folder_lock.h"
#include "lib/predict/journal.h"
#include "lib/predict/listing.h"

namespace lockstep::predict {

/// Where the results of one command go.
struct Destination {
  /// `is_table` says whether `output` is a file or a folder.
  Destination(Path output, bool is_table, std::span<const Input> inputs);

  Path output;
  bool is_table;
  /// The hidden folder of the journal. Commands with other inputs have other ones, and so can share an output folder.
  Path work;

  /// Removes the items whose input this command has written, as happens if the results lie beside the inputs.
  void drop_own_results(std::vector<Item>& items) const;
  /// Returns the file that has the text. With an empty text there is no such file afterwards.
  Path replace_list_of_skipped(const std::string& text) const;
};

/// A hash of the files' sizes and modification times. A missing file has a stamp too.
std::string stamp_files(std::span<const Path> files);

class OutputFolder {
 public:
  /// `identity` stands for the weights and the settings. Unless `force` is set, it is an InputError if an output exists
  /// that a command with this identity did not write, or that has changed since. Nothing is written in that case.
  OutputFolder(Destination destination, std::span<const Item> items, const std::string& identity, bool force);

  bool is_done(size_t item) const { return is_done_[item]; }
  int64_t attempt() const { return attempt_; }

  /// Is called when all items are done or skipped, and all ranks have closed their journals. Writes the table if there
  /// is one, from the items whose key is not among `skipped`.
  void finish(const Predictor& predictor, const std::set<std::string>& skipped);

 private:
  void check_existing(std::span<const Path> outputs, const JournalEntry* entry, bool force) const;
  std::string stamp_of_all_inputs(const std::function<std::string(const Item&)>& stamp) const;
  void write_table(const Predictor& predictor, const std::set<std::string>& skipped) const;

  Destination destination_;
  std::span<const Item> items_;
  std::optional<FolderLock> lock_;
  std::vector<bool> is_done_;
  bool has_whole_table_ = false;
  int64_t attempt_ = 0;
};

}  // namespace lockstep::predict
