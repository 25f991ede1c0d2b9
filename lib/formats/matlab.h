#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// The rows of the first array of structures in a little-endian MAT-file of version 5. Each has its fields that are
/// text or one number, as text. Errors are InputErrors without the file's name.
std::vector<std::map<std::string, std::string>> parse_matlab_table(std::string_view bytes);

}  // namespace lockstep
