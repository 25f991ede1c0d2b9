#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// Returns the elements of the first struct array in a little-endian MAT-file of version 5. Each element maps field
/// names to values as text; only strings and single numbers are supported. Errors are InputErrors without the file's
/// name.
std::vector<std::map<std::string, std::string>> parse_matlab_table(std::string_view bytes);

}  // namespace lockstep
