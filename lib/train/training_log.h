#pragma once

#include "lib/report/progress.h"
#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/step/step_runner.h"

namespace lockstep {

/// Turns the steps' loss terms into lines of the log and of the curves. Between lines, the sums stay on the GPU.
class TrainingLog {
 public:
  /// All arguments must outlive the log. `folder` is null on all ranks but 0.
  TrainingLog(const StepRunner& steps, RunState& state, RunFolder* folder, const Device& device);

  /// Starts from the sums in the run's state, which may come from a checkpoint.
  void begin();
  /// Adds the loss terms of the step that was just taken.
  void add_step();
  /// Copies the sums into the run's state, which waits for the GPU.
  void read_back();

  /// Logs the mean loss terms and the throughput since the previous line.
  void write_line(Progress& progress);
  /// Logs the mean loss terms since the previous end of an epoch.
  void write_epoch(Log& log);
  /// Adds a validation's metrics to the curves. Those by class, which may be among the details, go to TensorBoard too.
  void add_scores(const Json& scores, const Json& details, const std::vector<std::string>& class_names);
  void add_scores(const Json& scores) { add_scores(scores, {}, {}); }

  /// The epoch of the last step, counted from 1.
  int64_t epoch() const { return divide_up(state_.step, steps_.plan().steps_per_epoch()); }

 private:
  struct Mark {
    int64_t step = 0;
    double train_seconds = 0;
    double data_seconds = 0;
  };

  Json metrics_line(const char* split) const;
  /// The mean of each term, and of the whole loss.
  Json means_of(const std::vector<double>& sums, int64_t steps) const;
  void mark() { logged_ = {state_.step, state_.train_seconds, steps_.seconds_waiting_for_data()}; }

  const StepRunner& steps_;
  RunState& state_;
  RunFolder* folder_;
  const Device& device_;
  at::Tensor sums_;  // [2, terms]: since the last line, and since the last end of an epoch.
  Mark logged_;
};

}  // namespace lockstep
