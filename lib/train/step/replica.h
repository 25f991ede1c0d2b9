#pragma once

#include <optional>

#include "lib/comm/communicator.h"
#include "lib/train/step/global_sums.h"
#include "lib/train/step/loss_scale.h"
#include "lib/train/step/optimizer.h"
#include "lib/train/step/reducer.h"
#include "lib/train/step/running_statistics.h"
#include "lib/train/step/step_input.h"

namespace lockstep {

struct ReplicaOptions {
  OptimizerSettings optimizer;
  double clip_norm = 0;  ///< 0 for none.
  int64_t bucket_bytes = 0;
  std::optional<double> loss_scale;
  /// If set, batch norms share their statistics through it, and every rank must have one micro-batch.
  Communicator* for_norms = nullptr;
  SumOrder order = SumOrder::any;
};

/// What was not finite in a step, which therefore changed nothing. All ranks find the same.
enum class Fault { none, gradient, loss };

/// This rank's copy of the model's state, and the update that keeps all copies equal. A step is begin_step(), the
/// family's FamilyModelOf::accumulate(), and finish_step(), on every rank and on the main thread. None of them waits
/// for the device.
class Replica {
 public:
  /// Collective: all ranks take rank 0's weights. `comm` is for the model's device.
  Replica(torch::nn::Module& model, LossLayout layout, const ReplicaOptions& options, Communicator& comm);
  ~Replica() { statistics_.share_with(nullptr); }
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  /// The input of a step, on the CPU. `samples` are those of all ranks. Collective on `host` if the layout has counts.
  StepInput make_input(int64_t step, int64_t samples, std::vector<Batch> batches, double rate,
                       Communicator& host) const;

  void begin_step(const StepInput& input);

  GlobalSums zero_global_sums() const { return {layout_, parameters_.values().options()}; }
  /// Collective.
  void reduce(const GlobalSums& sums);

  /// Adds the gradient of one micro-batch's weighted terms.
  void backward(const Terms& terms, const Batch& batch, Turn turn);

  /// Collective. Completes the sums, clips, and updates weights and running statistics.
  void finish_step(const StepInput& input);

  /// The terms of the last step over the global batch, in the layout's order; zero after a Fault.
  const at::Tensor& terms() const { return terms_; }
  /// float32 [1 + kLossesKept]: the Fault of the last step, and the losses of this rank's first micro-batches.
  const at::Tensor& health() const { return health_; }
  static constexpr int64_t kLossesKept = 255;

  bool is_reproducible() const { return order_ == SumOrder::fixed; }
  const FlatParameters& parameters() const { return parameters_; }
  const LossLayout& layout() const { return layout_; }
  const std::optional<LossScale>& loss_scale() const { return loss_scale_; }

  /// With that of the loss scale. It shares their memory, so copying into it restores them.
  NamedTensors optimizer_state() const;

 private:
  /// Fills health(), and returns float32 []: 1 if the step must be skipped.
  at::Tensor examine();

  LossLayout layout_;
  double clip_norm_;
  SumOrder order_;
  Communicator& comm_;
  Communicator* for_norms_;
  FlatParameters parameters_;
  RunningStatistics statistics_;
  Reducer reducer_;
  Optimizer optimizer_;
  std::optional<LossScale> loss_scale_;
  std::shared_ptr<ops::NormPeers> peers_ = std::make_shared<ops::NormPeers>();
  at::Tensor terms_;
  int64_t step_ = 0;
  int64_t samples_ = 0;
  int64_t micro_batches_ = 0;
  at::Tensor health_;
  std::vector<at::Tensor> losses_;
};

}  // namespace lockstep
