#pragma once

#include "lib/core/files.h"
#include "lib/report/log.h"

namespace lockstep {

/// The folder itself if it is a run, and otherwise the runs directly in it, such as the folds of a cross-validation.
/// If it holds none, the result is the folder.
std::vector<Path> find_runs(const Path& folder);

/// What --ckpt means: a file itself, a run's best checkpoint, or the best checkpoints of all folds in a folder.
std::vector<Path> find_checkpoints(const Path& given, Log& log);

}  // namespace lockstep
