#pragma once

#include <string_view>

#include "lib/core/error.h"

namespace lockstep {

/// "finished", "failed", "bad_input" or "paused".
const char* name_of(ExitStatus status);

/// Launchers mask exit statuses, so a job script names a file in LOCKSTEP_STATUS_FILE, and this writes one word there.
/// The first word stays. It throws nothing.
void record_outcome(std::string_view word);

}  // namespace lockstep
