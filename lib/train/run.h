#pragma once

#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

struct RunOptions {
  bool allow_change = false;
  bool pauses_on_signals = false;
};

/// Trains to the end or to a pause, continuing the run in `folder` if it is this one. All input is checked before
/// anything is written. Collective.
ExitStatus train(RunSettings& job, const Path& folder, World& world, Log& log, const RunOptions& options = {});

}  // namespace lockstep
