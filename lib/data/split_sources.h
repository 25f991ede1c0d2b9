// Finds which of the user's files or folders holds each split.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "lib/core/files.h"

namespace lockstep {

/// The file or folder of each split, by the split's name.
using SplitSources = std::map<std::string, Path>;

/// Throws an InputError that names both paths if the split already has a source.
void add_split_source(SplitSources& sources, const std::string& split, const Path& path);

/// If `source` is a folder, finds the files in it that are named like a split and have one of the lower-case
/// `extensions`; there may be none. If `source` is a file, it is the split that its name says, or else "train".
SplitSources find_split_files(const Path& source, std::initializer_list<std::string_view> extensions);

}  // namespace lockstep
