#pragma once

// What importers share in looking through a user's folders.

#include <optional>
#include <string>
#include <vector>

#include "lib/core/files.h"
#include "lib/core/random.h"

namespace lockstep {

/// "train", "val" or "test" for the usual names of such folders and lists, in any letter case.
std::optional<std::string> split_named(const std::string& name);

/// Without hidden entries, sorted by name.
std::vector<std::filesystem::directory_entry> list_folder(const Path& folder);

/// The same for all files at any depth, relative to `folder`.
std::vector<Path> list_files(const Path& folder);

/// Changes when the file does, for Items::stamp().
Key stamp_file(const Path& path);

}  // namespace lockstep
