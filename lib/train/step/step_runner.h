#pragma once

#include <optional>

#include "lib/core/pulse.h"
#include "lib/data/loader.h"
#include "lib/device/uploader.h"
#include "lib/report/log.h"
#include "lib/train/health/stragglers.h"
#include "lib/train/run_settings.h"
#include "lib/train/step/cuda_graph.h"
#include "lib/train/step/lowered_copy.h"
#include "lib/train/step/replica.h"
#include "lib/train/step/size_classes.h"

namespace lockstep {

/// Feeds training_step(): takes each step's micro-batches from the loader, uploads them, and runs the step either
/// directly or as a CUDA graph. Training runs and benchmarks both use it. Main thread only.
class StepRunner {
 public:
  /// Collective. All arguments must outlive the runner. `comm` sums the gradients, and is normally
  /// world.devices.comm().
  StepRunner(const RunSettings& settings, FamilyModel& model, const Reader& data, World& world, Communicator& comm,
             Log& log);

  /// Sets the range of steps that will be taken. The loader starts reading their samples at once.
  void seek(Span steps);

  /// Takes the next step. Collective. When it returns, a GPU may still be working on this step and the two before it.
  void take_step();

  /// Frees the CUDA graph if it leaves too little memory. Call it on every rank before other work on the GPU.
  void make_room() {
    if (graph_) graph_->make_room();
  }

  /// Runs all further steps without a CUDA graph. Call it on every rank, while the GPU is idle.
  void stop_replaying() { graph_.reset(); }

  /// The number of steps taken since the start of the run, including those before a resume.
  int64_t step() const { return step_; }
  const BatchPlan& plan() const { return plan_; }
  const Schedule& schedule() const { return schedule_; }
  const Replica& replica() const { return replica_; }

  // These four count from the construction of this runner.
  double seconds_waiting_for_data() const { return spent_.data; }
  const TimeSpent& time_spent() const { return spent_; }
  int64_t replayed_steps() const { return graph_ ? graph_->replayed_steps() : 0; }
  int64_t captured_graphs() const { return graph_ ? graph_->captured_graphs() : 0; }

  /// The number of first steps that are slower than the rest because they prepare or capture a CUDA graph.
  int64_t steps_until_replay() const { return graph_ ? CudaGraphStep::kStepsBeforeCapture + 1 : 0; }

  /// Logs the host, CPUs and GPU of each rank.
  void describe_ranks() const;
  /// Logs the ranks, the model and the data, and warns if ranks are idle or unevenly loaded.
  void describe() const;

 private:
  std::vector<Batch> wait_for_batches(pulse::Pace pace);
  void compute(const StepInput& input);
  void check_use_of_generator(const std::vector<Batch>& batches);
  void explain_lack_of_memory() const;
  void describe_updates() const;
  /// Returns null if steps on a GPU may be replayed as a CUDA graph.
  std::optional<std::string> why_no_graph() const;

  const RunSettings& settings_;
  FamilyModel& model_;
  const Reader& data_;
  World& world_;
  Communicator& comm_;
  Log& log_;
  BatchPlan plan_;
  Schedule schedule_;
  std::string frozen_;  // A line for the log. Freezing must precede replica_, which takes the trainable parameters.
  Replica replica_;
  std::optional<LoweredCopy> lowered_;
  SizeClasses size_classes_;
  Uploader uploader_;
  std::optional<CudaGraphStep> graph_;
  std::optional<Loader> loader_;
  int64_t step_ = 0;
  TimeSpent spent_;
  int64_t generator_checks_left_ = CudaGraphStep::kStepsBeforeCapture;
};

}  // namespace lockstep
