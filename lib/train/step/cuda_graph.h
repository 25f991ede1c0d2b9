#pragma once

#include <functional>
#include <string>

#include "lib/comm/world.h"
#include "lib/report/log.h"
#include "lib/train/step/step_input.h"

namespace lockstep {

/// Captures the whole step, collectives included, as a CUDA graph, and replays it for each step of the same shapes.
/// The ranks decide together: all replay a step, or none does. Main thread only.
class CudaGraphStep {
 public:
  /// cuDNN's timing runs, NCCL's connections and all other lazy initialisation must be over before the capture.
  static constexpr int64_t kStepsBeforeCapture = 3;

  /// Queues one step on the device.
  using Compute = std::function<void(const StepInput&)>;

  /// Only steps whose global batch has `usual_samples` are replayed. `world` and `log` must outlive this object.
  CudaGraphStep(Compute compute, int64_t usual_samples, World& world, Log& log)
      : compute_(std::move(compute)), usual_samples_(usual_samples), world_(world), log_(log) {}

  /// Runs one step, either eagerly or by replaying the graph. The input must be on the GPU. Collective.
  void run(StepInput input);

  /// Frees the graph if it leaves too little memory for other work on the GPU. It is captured again when it is needed.
  void make_room();

  int64_t replayed_steps() const { return replayed_steps_; }

 private:
  bool all_ranks_fit(StepInput& input);
  void capture(const StepInput& input);

  Compute compute_;
  int64_t usual_samples_;
  World& world_;
  Log& log_;

  std::string shapes_;  // The shapes of the first step with the usual number of samples.
  int64_t usual_steps_ = 0;
  int64_t replayed_steps_ = 0;
  bool shapes_vary_ = false;
  bool memory_is_tight_ = false;
  StepInput captured_;  // The addresses that the graph reads.
  std::function<void()> replay_;
};

}  // namespace lockstep
