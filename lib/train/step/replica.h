#pragma once

#include <optional>

#include "lib/comm/communicator.h"
#include "lib/train/step/global_sums.h"
#include "lib/train/step/loss_scale.h"
#include "lib/train/step/model_buffers.h"
#include "lib/train/step/optimizer.h"
#include "lib/train/step/reducer.h"
#include "lib/train/step/step_input.h"
#include "lib/train/step/weight_average.h"

namespace lockstep {

struct ReplicaOptions {
  OptimizerSettings optimizer;
  double clip_norm = 0;  ///< The largest L2 norm of the gradient, or 0 for no clipping.
  int64_t bucket_bytes = 0;
  std::optional<double> loss_scale;  ///< The first loss scale, with fp16.
  /// If set, batch norms share their statistics through this communicator, and every rank must have one micro-batch.
  Communicator* for_norms = nullptr;
  SumOrder order = SumOrder::any;
  double ema_decay = 0;  ///< The decay of the moving average of the weights, or 0 for none.
};

/// Which value of a step was not finite. Such a step changes nothing, and all ranks find the same fault.
enum class Fault { none, gradient, loss };

/// This rank's copy of the training state: parameters, gradients, buffers, the optimiser and the loss scale.
/// training_step() in step.h updates it. Main thread only. No function waits for the GPU.
class Replica {
 public:
  /// Collective: all ranks take rank 0's weights. `comm` must work on tensors of the model's device.
  Replica(torch::nn::Module& model, LossLayout layout, const ReplicaOptions& options, Communicator& comm);
  ~Replica() { buffers_.share_with(nullptr); }
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  /// Assembles the input of a step on the CPU. `samples` is the size of the global batch, and `rate` the learning rate.
  /// If the loss has counts, they are summed over ranks, which makes the call collective on `host`.
  StepInput make_input(int64_t step, int64_t samples, std::vector<Batch> batches, double rate,
                       Communicator& host) const;

  // The parts of a step, in the order in which training_step() calls them.

  /// Clears the sums of the step before.
  void begin_step(const StepInput& input);
  /// Gives the buffers the values that they had when the step began, and seeds LibTorch's random generator.
  void prepare_forward_pass(const Batch& batch);
  GlobalSums zero_global_sums() const { return {layout_, parameters_.values().options()}; }
  /// Sums them over all ranks. Collective.
  void reduce(const GlobalSums& sums);
  /// Returns the sum of one micro-batch's loss terms, each times its weight in the layout, and records the terms for
  /// the log. A placeholder batch counts as zero.
  at::Tensor weighted_sum_of_terms(const Terms& terms, const Batch& batch);
  /// Multiplies by the loss scale with fp16, and changes nothing in any other precision.
  at::Tensor apply_loss_scale(const at::Tensor& loss) const { return loss_scale_ ? loss_scale_->apply(loss) : loss; }
  /// Tells the reducer whether a backward pass may start the all-reduce of full buckets.
  Turn when_to_all_reduce(bool is_last_micro_batch) const;
  /// Removes the loss scale from the summed gradients and fills in health(). Returns a float32 scalar on the device,
  /// which is 1 if the step must be skipped and 0 otherwise.
  at::Tensor unscale_and_check_finite();

  Reducer& reducer() { return reducer_; }
  ModelBuffers& buffers() { return buffers_; }
  Optimizer& optimizer() { return optimizer_; }
  const WeightAverage& average() const { return average_; }
  double clip_norm() const { return clip_norm_; }

  /// The last step's loss terms over the global batch, in the layout's order. They are zero after a Fault.
  const at::Tensor& terms() const { return terms_; }
  /// float32 [1 + kLossesKept]: the last step's Fault, followed by the losses of this rank's first micro-batches.
  const at::Tensor& health() const { return health_; }
  static constexpr int64_t kLossesKept = 255;

  bool is_reproducible() const { return order_ == SumOrder::fixed; }
  std::vector<std::string> describe_optimizer() const { return optimizer_.describe(); }
  const FlatParameters& parameters() const { return parameters_; }
  const LossLayout& layout() const { return layout_; }
  const std::optional<LossScale>& loss_scale() const { return loss_scale_; }

  /// The state of the optimiser and of the loss scale, and the unaveraged weights if there is a moving average. It
  /// shares their memory, so copying into it restores them.
  NamedTensors optimizer_state() const;

  // These two serve programs written against release 089d0d6, and are defined in lib/train/compat/.

  /// Adds the gradient of one micro-batch's weighted terms.
  void backward(const Terms& terms, const Batch& batch, Turn turn);
  /// Completes the sums, clips the gradient, and updates the weights and buffers. Collective.
  void finish_step(const StepInput& input);

 private:
  LossLayout layout_;
  double clip_norm_;
  SumOrder order_;
  Communicator& comm_;
  Communicator* for_norms_;
  FlatParameters parameters_;
  ModelBuffers buffers_;
  Reducer reducer_;
  Optimizer optimizer_;
  WeightAverage average_;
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
