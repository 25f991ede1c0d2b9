#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lib/nn/layers.h"
#include "lib/nn/script.h"

namespace lockstep {

/// Updates the running statistics of all nn::BatchNorm layers once a step, towards the mean of what the micro-batches
/// of all ranks observed, weighted by their sizes. With one micro-batch that is PyTorch's rule.
class RunningStatistics {
 public:
  /// Moves the layers' statistics into flat buffers.
  RunningStatistics(torch::nn::Module& model, const at::TensorOptions& options);

  /// The model's nn::BatchNorm layers, each once, including those that stand for the norms of an exported graph.
  static std::vector<std::shared_ptr<nn::BatchNorm>> layers_of(const torch::nn::Module& model);

  int64_t scratch_size() const {
    return running_.numel() + tracked_.numel() + (script_ ? script_->buffer_values() + 1 : 0);
  }

  /// The layers add their observations to `scratch` from now on. The caller zeroes and reduces it.
  void observe_into(const at::Tensor& scratch);

  /// The layers make those additions through `writes` from now on. The caller flushes it.
  void write_through(const std::shared_ptr<ops::BatchedWrites>& writes) {
    for (const auto& layer : layers_) layer->writes = writes;
  }

  void share_with(const std::shared_ptr<const ops::NormPeers>& peers) {
    for (const auto& layer : layers_) layer->peers = peers;
  }

  /// Updates the statistics. A layer that no micro-batch reached stays unchanged, and so do all layers if `skip`, a
  /// float32 scalar, is 1.
  void commit(const std::optional<at::Tensor>& skip);

 private:
  std::vector<std::shared_ptr<nn::BatchNorm>> layers_;
  std::shared_ptr<nn::Script> script_;  // Its buffers follow the same rule.
  at::Tensor running_;                  // Mean and variance, layer after layer.
  at::Tensor layer_of_;                 // The layer's number, for each element of running_.
  at::Tensor momenta_;                  // The layer's momentum, likewise.
  at::Tensor tracked_;                  // Each layer's num_batches_tracked.
  at::Tensor observed_;
  at::Tensor weights_;  // The samples that each layer has observed.
};

}  // namespace lockstep
