#pragma once

#include "lib/report/progress.h"
#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/step/step_runner.h"

namespace lockstep {

/// Turns the steps' loss terms into lines of the log and of the curves. Its sums stay on the device in between.
class TrainingLog {
 public:
  /// All must outlive it. `folder` is null on all ranks but 0.
  TrainingLog(const StepRunner& trainer, RunState& state, RunFolder* folder, const Device& device);

  /// Takes up the state, which may be a checkpoint's.
  void begin();
  /// After each step.
  void add_step();
  /// Brings the state's sums up to date, and waits for the device to do so.
  void read_back();

  /// The means since the last line.
  void write_line(Progress& progress);
  void add_scores(const Json& scores);

  /// Of the last step, counted from 1.
  int64_t epoch() const { return divide_up(state_.step, trainer_.plan().steps_per_epoch()); }

 private:
  struct Mark {
    int64_t step = 0;
    double train_seconds = 0;
    double data_seconds = 0;
  };

  Json metrics_line(const char* split) const;
  void mark() { logged_ = {state_.step, state_.train_seconds, trainer_.seconds_waiting_for_data()}; }

  const StepRunner& trainer_;
  RunState& state_;
  RunFolder* folder_;
  const Device& device_;
  at::Tensor sums_;
  Mark logged_;
};

}  // namespace lockstep
