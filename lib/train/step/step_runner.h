#pragma once

#include <optional>

#include "lib/data/loader.h"
#include "lib/device/uploader.h"
#include "lib/report/log.h"
#include "lib/train/health/stragglers.h"
#include "lib/train/run_settings.h"
#include "lib/train/step/cuda_graph.h"
#include "lib/train/step/replica.h"

namespace lockstep {

/// Fixes the job's global batch if it is open. Throws an InputError if an epoch would have no step.
BatchPlan make_batch_plan(RunSettings& job, const Reader& data, int ranks);

/// Takes training steps, for real runs and benchmarks alike. Main thread only.
class StepRunner {
 public:
  /// Collective. All arguments must outlive it. `comm` sums the gradients: the world's for its devices, or a check on
  /// that.
  StepRunner(RunSettings& job, FamilyModel& loop, const Reader& data, World& world, Communicator& comm, Log& log);

  /// The steps that will be taken; the loader starts on them at once.
  void seek(Span steps);

  /// Collective. A GPU may still be at work on this step and the two before it.
  void take_step();

  /// Call it on every rank before other work on the device.
  void make_room() {
    if (replayer_) replayer_->make_room();
  }

  /// From now on all steps are eager. Call it on every rank, with the device idle.
  void stop_replaying() { replayer_.reset(); }

  /// Steps taken since the run's start.
  int64_t step() const { return step_; }
  const BatchPlan& plan() const { return plan_; }
  const Schedule& schedule() const { return schedule_; }
  const Replica& replica() const { return replica_; }

  /// Since this trainer was made.
  double seconds_waiting_for_data() const { return spent_.data; }
  const TimeSpent& time_spent() const { return spent_; }
  int64_t replayed_steps() const { return replayer_ ? replayer_->replayed_steps() : 0; }

  /// Logs who runs where.
  void describe_ranks() const;
  /// That, and the model and data. Warns of ranks that are idle or unevenly loaded.
  void describe() const;

 private:
  void compute(const StepInput& input);
  void explain_lack_of_memory() const;
  /// Null if steps on a GPU may be replayed as a graph.
  const char* why_no_graph() const;

  const RunSettings& job_;
  FamilyModel& loop_;
  const Reader& data_;
  World& world_;
  Communicator& comm_;
  Log& log_;
  BatchPlan plan_;
  Schedule schedule_;
  Replica replica_;
  Uploader uploader_;
  std::optional<CudaGraphStep> replayer_;
  std::optional<Loader> loader_;
  int64_t step_ = 0;
  TimeSpent spent_;
};

}  // namespace lockstep
