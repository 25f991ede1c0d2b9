#pragma once

#include "lib/train/checkpoint/best_checkpoint.h"
#include "lib/train/checkpoint/checkpoint_writer.h"
#include "lib/train/checkpoint/earlier_run.h"
#include "lib/train/due_tasks.h"
#include "lib/train/health/non_finite_watch.h"
#include "lib/train/health/stop_requests.h"
#include "lib/train/training_log.h"
#include "lib/train/validation_progress.h"

namespace lockstep {

/// The training loop of one process: it takes steps, and between them logs, validates, saves and decides whether to
/// stop. Every rank keeps the same state and takes the same decisions, but only rank 0 writes files. All functions are
/// collective.
class TrainingLoop {
 public:
  /// Writes nothing. `settings` must be resolved, as prepare_run() leaves them. `val` may be null, and `folder` is null
  /// on all ranks but 0. All arguments must outlive the loop.
  TrainingLoop(const RunSettings& settings, FamilyModel& model, const Reader& data, const Reader* val, RunPaths paths,
               RunFolder* folder, World& world, Log& log);

  /// Restores the earlier run's checkpoint if it has one, and otherwise loads the pretrained weights. Throws an
  /// InputError if the earlier run had other settings or data.
  void resume_or_start(EarlierRun earlier, bool allow_change);

  /// Trains until the run ends or pauses.
  ExitStatus run();

 private:
  const BatchPlan& plan() const { return steps_.plan(); }
  int64_t total_steps() const { return steps_.schedule().total_steps; }
  bool has_taken_all_steps() const { return state_.step >= total_steps(); }
  /// It is empty unless validate.target or validate.patience has ended the run.
  std::string early_stop() const;
  /// The state dict that validation scores and checkpoints store, which is the moving average if there is one.
  NamedTensors weights_to_keep() const { return steps_.replica().average().averaged_state(); }
  bool is_imported() const { return !earlier_.source.empty() && earlier_.source == settings_.checkpoint.resume_from; }
  DueTasks due_tasks(bool save_was_requested) const;

  bool has_already_finished() const;
  void begin();
  void open_folder();
  /// Returns the seconds that the step took.
  double take_step();
  DueTasks agree_on_due_tasks(double step_seconds);
  void check_health(const DueTasks& due);
  void log_progress();
  void save_before_validation();
  /// A hash of everything on which the results of the present validation depend.
  uint64_t validation_identity() const;
  ValidationProgress kept_validation() const;
  /// Returns whether the metrics are the best so far. A stop request interrupts it, and so does the time limit if
  /// `stops_at_time_limit` is set.
  bool validate(bool stops_at_time_limit);
  bool record_metrics(const Json& metrics);
  void save(const RunFolder::Occasion& occasion);
  Json summary(const char* status) const;
  ExitStatus finish();

  const RunSettings& settings_;
  FamilyModel& model_;
  const Reader& data_;
  const Reader* val_;
  RunPaths paths_;
  RunFolder* folder_;
  World& world_;
  Log& log_;
  StepRunner steps_;
  ScoreLayout::Ranking best_by_;
  RunState state_;
  TrainingLog training_log_;
  NonFiniteWatch non_finite_;
  StopRequests stop_requests_;
  StragglerWatch stragglers_;
  std::optional<CheckpointWriter> writer_;
  std::optional<Progress> progress_;
  std::optional<Stop> stop_;
  EarlierRun earlier_;  // Its checkpoint is freed once it is restored.
  BestAtStart best_at_start_;
  std::vector<std::string> changes_;  // The changes of settings that --allow-change has accepted.
  int64_t last_step_ = 0;             // The step after which this process ends, unless it is asked to stop.
  Stopwatch since_saved_;
  double save_stall_seconds_ = 0;
};

}  // namespace lockstep
