#pragma once

// macOS writes the é of a file's name as two code points, and most other systems as one.

#include <string>

#include "lib/core/files.h"

namespace lockstep {

bool is_utf8(const std::string& text);

/// Returns the text in Unicode's normalisation form C, or unchanged if it is not UTF-8.
std::string composed(const std::string& text);

/// Returns `folder` / `name`, with the name in whichever normalisation form exists there.
Path in_any_spelling(const Path& folder, const std::string& name);

}  // namespace lockstep
