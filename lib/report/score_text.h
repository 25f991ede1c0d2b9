#pragma once

#include "lib/core/json.h"

namespace lockstep {

/// Returns lines for the log with the standard errors, and the precision, recall, F1 and count of each class. Of many
/// classes it shows those with the lowest F1. `scores` has its details on top.
std::vector<std::string> format_class_table(const Json& scores);

/// Entry `index` of a list of class names, or the number if the list is too short.
std::string class_name(const Json& names, size_t index);

}  // namespace lockstep
