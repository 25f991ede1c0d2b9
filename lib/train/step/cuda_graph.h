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
  /// Queues one step on the device.
  using Compute = std::function<void(const StepInput&)>;

  /// Only steps of `usual_samples` are replayed. `world` and `log` must outlive it.
  CudaGraphStep(Compute compute, int64_t usual_samples, World& world, Log& log)
      : compute_(std::move(compute)), usual_samples_(usual_samples), world_(world), log_(log) {}

  /// Collective. The input is on the device.
  void run(StepInput input);

  /// Before other work on the GPU: drops a graph that leaves too little memory. It is captured again when needed.
  void make_room();

  int64_t replayed_steps() const { return replayed_steps_; }

 private:
  bool all_ranks_fit(StepInput& input);
  void capture(const StepInput& input);

  Compute compute_;
  int64_t usual_samples_;
  World& world_;
  Log& log_;

  std::string shapes_;  // Of the first usual step.
  int64_t usual_steps_ = 0;
  int64_t replayed_steps_ = 0;
  bool shapes_vary_ = false;
  bool memory_is_tight_ = false;
  StepInput captured_;  // The addresses that the graph reads.
  std::function<void()> replay_;
};

}  // namespace lockstep
