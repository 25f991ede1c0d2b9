#pragma once

#include <string_view>

#include "lib/core/error.h"

namespace lockstep {

/// Returns "finished", "failed", "bad_input" or "paused".
const char* name_of(ExitStatus status);

/// Writes `word` to the file named by LOCKSTEP_STATUS_FILE, if that is set. Job scripts read the file because MPI
/// launchers hide exit statuses. Only the first word written is kept. Never throws.
void record_outcome(std::string_view word);

/// Removes the word that an earlier command left in that file. One rank calls it when the job starts.
void forget_earlier_outcome();

}  // namespace lockstep
