#pragma once

#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

struct RunOptions {
  bool allow_change = false;       ///< As --allow-change.
  bool pauses_on_signals = false;  ///< Whether a stop signal saves a checkpoint and pauses the run.
  /// Other values for settings that the user has not set, but that follow from a script's recipe, flags or weights. A
  /// run that has stored one of these values keeps it.
  Config alternatives;
};

/// Trains until the run ends or pauses. If `folder` holds a run with the same settings, that run is resumed. All input
/// is checked before anything is written. Settings that are still open are filled in. Collective.
ExitStatus train(RunSettings& settings, const Path& folder, World& world, Log& log, const RunOptions& options = {});

}  // namespace lockstep
