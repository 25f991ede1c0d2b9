#pragma once

#include <optional>
#include <string>

#include "lib/data/batch.h"
#include "lib/nn/buffer_changes.h"
#include "lib/train/step/running_statistics.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

/// The buffers that a forward pass may write in place: all but those of nn::BatchNorm, which never writes its own. Of
/// an exported model, they are those that its graph writes.
NamedTensors buffers_written_in_place(const torch::nn::Module& model);

/// Throws an InputError if the model has a batch norm that train.sync_batch_norm cannot synchronise.
void require_synchronisable_norms(const torch::nn::Module& model);

/// Keeps all of a model's buffers, such as running statistics, independent of the rank count. The changes of each
/// micro-batch are recorded, summed over ranks with the gradients, and committed as their mean once a step.
/// nn::BatchNorm and TorchScript modules record their own changes; this class records those of all other layers.
class ModelBuffers {
 public:
  /// `options` are the device and floating-point type of the parameters.
  ModelBuffers(torch::nn::Module& model, const at::TensorOptions& options);

  /// The number of values that must be summed over ranks.
  int64_t scratch_size() const;
  /// Changes are added to the first scratch_size() values of `scratch`, which the caller zeroes and sums over ranks.
  void record_into(const at::Tensor& scratch);
  /// Makes the batch norms share their statistics with `peers`, or with nobody if that is null.
  void share_with(const std::shared_ptr<const ops::NormPeers>& peers) { statistics_.share_with(peers); }

  void begin_step();
  /// Undoes what forward passes have written since begin_step(). Call it only after their backward passes, which may
  /// read the written values.
  void undo_changes() const { others_.restore(); }
  /// Records what the forward pass of this micro-batch has changed. Call it before the backward pass.
  void record_changes(const Batch& batch) const;
  /// Applies the mean change of all micro-batches of all ranks, unless `skip`, a float32 scalar, is 1.
  void commit(const at::Tensor& skip);

 private:
  RunningStatistics statistics_;
  std::shared_ptr<ops::BatchedWrites> observations_ = std::make_shared<ops::BatchedWrites>();
  nn::BufferChanges others_;
  at::Tensor change_sums_;  // Both are undefined if the model has no other buffers.
  at::Tensor samples_;
};

}  // namespace lockstep
