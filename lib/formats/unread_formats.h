#pragma once

// Formats that users have and that no reader here takes. Naming them tells the user what to convert.

#include <optional>
#include <string>

#include "lib/core/files.h"

namespace lockstep {

/// Returns a clause such as "it is a LAS point cloud, which Lockstep does not read; convert it to PLY", if the
/// extension is that of such a format.
std::optional<std::string> explain_unread_format(const Path& path);

/// Throws an InputError with that explanation, if there is one.
void refuse_unread_format(const Path& path);

/// Records a warning with that explanation for a file that is being skipped, and returns whether there is one.
bool note_unread_format(const Path& path);

}  // namespace lockstep
