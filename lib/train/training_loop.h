#pragma once

#include "lib/device/readback.h"
#include "lib/train/checkpoint/checkpoint_writer.h"
#include "lib/train/checkpoint/earlier_run.h"
#include "lib/train/health/stop_requests.h"
#include "lib/train/training_log.h"

namespace lockstep {

/// One start of a run: takes the steps, and between them checks, logs, validates and saves. Every rank keeps the same
/// state and takes the same decisions, but only rank 0 has a folder to write to. All of it is collective.
class TrainingLoop {
 public:
  /// Writes nothing. All arguments must outlive it; `val` may be null.
  TrainingLoop(RunSettings& job, const Reader& data, const Reader* val, RunPaths paths, RunFolder* folder, World& world,
               Log& log);

  /// Takes the earlier run's state, or else the pretrained weights. Throws an InputError if that is another run.
  void continue_from(EarlierRun earlier, bool allow_change);

  ExitStatus run();

 private:
  const BatchPlan& plan() const { return trainer_.plan(); }
  int64_t total_steps() const { return trainer_.schedule().total_steps; }
  bool has_taken_all_steps() const { return state_.step >= total_steps(); }
  bool is_due_by_epochs(int64_t every) const;

  void restore(Checkpoint& checkpoint, const Path& path);
  void open_folder();
  /// Returns the seconds that it took.
  double take_step();
  /// Answers the faults of steps that are known by now, or with `all` of every step so far.
  void examine_steps(bool all);
  void after_step(double seconds, bool is_last);
  void validate_and_save(bool heeds_clock);
  bool rank_scores();
  void save(const RunFolder::Occasion& occasion);
  Json summary(const char* status) const;
  ExitStatus conclude();

  RunSettings& job_;
  const Reader& data_;
  const Reader* val_;
  RunPaths paths_;
  RunFolder* folder_;
  World& world_;
  Log& log_;
  std::unique_ptr<FamilyModel> loop_;
  StepRunner trainer_;
  ScoreLayout::Ranking ranking_;
  RunState state_;
  TrainingLog training_log_;
  Readback health_;
  StopRequests stop_requests_;
  StragglerWatch stragglers_;
  std::optional<CheckpointWriter> writer_;
  std::optional<Progress> progress_;
  std::optional<Stop> stop_;
  EarlierRun earlier_;  // Without its checkpoint.
  std::vector<std::string> changes_;
  Stopwatch since_saved_;
  double save_stall_seconds_ = 0;
};

}  // namespace lockstep
