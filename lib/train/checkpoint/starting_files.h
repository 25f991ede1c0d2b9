#pragma once

// The files that a run starts from, such as model.pretrained, are read only at its start. A run records their hashes,
// so that a command that names other files is not taken for a resume. Both functions read files, so only rank 0 calls
// them.

#include "lib/train/checkpoint/earlier_run.h"

namespace lockstep {

/// Returns the value for RunState::starting_files.
Json hash_starting_files(const RunSettings& settings);

/// Throws an InputError if `now` names a starting file that the run in the folder did not start from.
void require_same_starting_files(const RunSettings& now, const EarlierRun& earlier, const Path& folder);

}  // namespace lockstep
