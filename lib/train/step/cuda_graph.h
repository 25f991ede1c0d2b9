#pragma once

#include <functional>
#include <map>
#include <string>

#include "lib/comm/world.h"
#include "lib/report/log.h"
#include "lib/train/step/step_input.h"

namespace lockstep {

/// Captures the whole step, collectives included, as a CUDA graph, and replays it for each step of the same shapes.
/// Padded batches get a graph for each size class. The ranks decide together: all replay a step, or none does. Main
/// thread only.
class CudaGraphStep {
 public:
  /// cuDNN's timing runs, NCCL's connections and all other lazy initialisation must be over before the capture.
  static constexpr int64_t kStepsBeforeCapture = 3;

  /// Queues one step on the device.
  using Compute = std::function<void(const StepInput&)>;

  /// Only steps whose global batch has `usual_samples` are replayed. `world` and `log` must outlive this object.
  CudaGraphStep(Compute compute, int64_t usual_samples, World& world, Log& log)
      : compute_(std::move(compute)), usual_samples_(usual_samples), world_(world), log_(log) {}

  /// Whether this step could be replayed if its shapes were right. All ranks get the same answer.
  bool may_replay(const StepInput& input) const { return !shapes_vary_ && input.samples == usual_samples_; }

  /// Runs one step, either eagerly or by replaying the graph. The input must be on the GPU. Collective.
  void run(StepInput input);

  /// Frees the graphs if they leave too little memory for other work on the GPU. They are captured again when needed.
  void make_room();

  int64_t replayed_steps() const { return replayed_steps_; }
  int64_t captured_graphs() const { return captured_graphs_; }

 private:
  struct Graph {
    std::string shapes;  ///< The shapes of the class's first step.
    int64_t steps = 0;
    StepInput input;  ///< The addresses that the graph reads.
    std::function<void()> replay;
  };

  Graph& graph_of(int64_t size_class);
  bool all_ranks_fit(Graph& graph, StepInput& input);
  void capture(Graph& graph, const StepInput& input);
  void free_graphs();

  Compute compute_;
  int64_t usual_samples_;
  World& world_;
  Log& log_;

  std::map<int64_t, Graph> graphs_;  // By size class.
  gpu::GraphPool pool_;
  int64_t usual_steps_ = 0;
  int64_t replayed_steps_ = 0;
  int64_t captured_graphs_ = 0;
  bool shapes_vary_ = false;
  bool memory_is_tight_ = false;
};

}  // namespace lockstep
