#pragma once

// Functions that the importers share for looking through a user's folders.

#include <optional>
#include <string>
#include <vector>

#include "lib/core/files.h"
#include "lib/core/random.h"

namespace lockstep {

/// Returns "train", "val" or "test" for the usual names of such folders and lists, in any letter case.
std::optional<std::string> split_named(const std::string& name);

/// Lists a folder's entries, sorted by their names in Unicode's form C, and without hidden entries.
std::vector<std::filesystem::directory_entry> list_folder(const Path& folder);

/// Lists the files at any depth in the same way. The paths are relative to `folder`.
std::vector<Path> list_files(const Path& folder);

/// A hash of the file's size and modification time, for Items::stamp().
Key stamp_file(const Path& path);

}  // namespace lockstep
