#pragma once

#include <string>
#include <vector>

#include "lib/core/json.h"

namespace lockstep {

/// Returns a readable name for each of the classes `ids`. A line of the file is either an id and then its name, in any
/// order and with spare lines, or only a name, in the order of `ids`. Errors are InputErrors that name the file.
std::vector<std::string> read_readable_names(const Path& path, const std::vector<std::string>& ids);

/// The same for the classes in a data set's attributes. The id of a class without a name is its number.
std::vector<std::string> read_readable_names(const Path& path, const Json& attributes);

}  // namespace lockstep
