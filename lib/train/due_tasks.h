#pragma once

#include "lib/train/run_settings.h"

namespace lockstep {

/// Where a run stands after a step.
struct RunPosition {
  int64_t step = 0;  ///< The number of steps taken.
  int64_t steps_per_epoch = 0;
  int64_t total_steps = 0;
  int64_t last_step = 0;  ///< The step after which this process ends: total_steps, or train.stop_after_steps.
};

/// What must be done between one step and the next.
struct DueTasks {
  bool log = false;
  bool validate = false;
  bool save = false;
  /// Compare the weights of all ranks.
  bool compare = false;
  /// Ranks on different kinds of processor take rank 0's weights. This depends on the step's number alone, so that a
  /// pause or a save by the clock changes no bits.
  bool share_weights = false;
  /// If set, the checkpoint is also kept as that of this epoch.
  std::optional<int64_t> archive_epoch;
  /// Log the mean loss of the epoch that has ended.
  bool log_epoch = false;
};

/// `save_was_requested` says that the ranks have agreed to save, because of a stop request or checkpoint.every_minutes.
/// The result depends on the arguments alone, so all ranks get the same one.
DueTasks find_due_tasks(const RunSettings& settings, const RunPosition& position, bool save_was_requested);

}  // namespace lockstep
