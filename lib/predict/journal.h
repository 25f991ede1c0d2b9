#pragma once

// The record of what a predict command has done. Each rank of each attempt appends to a file of its own, so no rank
// waits for another, and the next attempt may have any number of ranks.

#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "lib/core/mapped_file.h"

namespace lockstep::predict {

struct JournalEntry {
  std::string_view key;
  /// An entry without stamps says that the outputs are about to be written.
  std::string_view input_stamp;
  std::string_view output_stamp;
  std::string_view record;  ///< The sample's part of a table.

  bool is_done() const { return !input_stamp.empty(); }
};

class JournalWriter {
 public:
  /// The file is created by the first flush().
  JournalWriter(const Path& folder, int64_t attempt, int rank);

  void add(const JournalEntry& entry);
  /// The entries so far then survive a kill, and with `sync` a crash of the host too.
  void flush(bool sync);

 private:
  Path path_;
  std::optional<File> file_;
  std::string unwritten_;
};

/// The latest entry for each key. Entries that a kill or a crash has damaged are left out.
class Journal {
 public:
  explicit Journal(const Path& folder);

  /// Returns null if there is no entry. The entry's views are valid as long as this object.
  const JournalEntry* find(std::string_view key) const;
  int64_t next_attempt() const { return next_attempt_; }

  /// Replaces the files that were read by one. With `only_key`, all other entries are dropped.
  void compact(std::optional<std::string_view> only_key = std::nullopt) const;
  /// Deletes all entries.
  void clear();

 private:
  Path folder_;
  std::vector<Path> paths_;
  std::deque<MappedFile> files_;
  std::unordered_map<std::string_view, JournalEntry> entries_;
  int64_t next_attempt_ = 0;
};

}  // namespace lockstep::predict
