#include "lib/train/step/running_statistics.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "lib/graph/exported_model.h"

namespace lockstep {

std::vector<std::shared_ptr<nn::BatchNorm>> RunningStatistics::layers_of(const torch::nn::Module& model) {
  std::vector<std::shared_ptr<nn::BatchNorm>> layers;
  if (const auto exported = graph::ExportedModel::in(model)) layers = exported->norms();
  for (const auto& module : model.modules(/*include_self=*/false)) {
    const auto layer = std::dynamic_pointer_cast<nn::BatchNorm>(module);
    if (layer && std::ranges::count(layers, layer) == 0) layers.push_back(layer);
  }
  return layers;
}

RunningStatistics::RunningStatistics(torch::nn::Module& model, const at::TensorOptions& options)
    : layers_(layers_of(model)), script_(nn::Script::in(model)) {
  std::erase_if(layers_, [](const auto& layer) { return layer->frozen; });
  int64_t size = 0;
  for (const auto& layer : layers_) size += 2 * layer->running_mean.numel();
  momenta_ = at::empty({size}, options);
  running_ = at::empty({size}, options);
  layer_of_ = at::empty({size}, options.dtype(at::kLong));
  tracked_ = at::empty({std::ssize(layers_)}, options.dtype(at::kLong));

  const auto move_into = [](const at::Tensor& place, const at::Tensor& buffer) {
    buffer.set_data(place.copy_(buffer));
  };
  for (int64_t i = 0, offset = 0; i < std::ssize(layers_); ++i) {
    const int64_t channels = layers_[i]->running_mean.numel();
    move_into(running_.narrow(0, offset, channels), layers_[i]->running_mean);
    move_into(running_.narrow(0, offset + channels, channels), layers_[i]->running_var);
    move_into(tracked_[i], layers_[i]->num_batches_tracked);
    layer_of_.narrow(0, offset, 2 * channels).fill_(i);
    momenta_.narrow(0, offset, 2 * channels).fill_(layers_[i]->momentum);
    offset += 2 * channels;
  }
}

void RunningStatistics::observe_into(const at::Tensor& scratch) {
  observed_ = scratch.narrow(0, 0, running_.numel());
  weights_ = scratch.narrow(0, running_.numel(), tracked_.numel());
  for (int64_t i = 0, offset = 0; i < std::ssize(layers_); ++i) {
    const int64_t channels = layers_[i]->running_mean.numel();
    layers_[i]->observed = observed_.narrow(0, offset, 2 * channels).view({2, channels});
    layers_[i]->observed_weight = weights_.narrow(0, i, 1);
    offset += 2 * channels;
  }
  if (!script_) return;
  script_->observed_weight = scratch.narrow(0, running_.numel() + tracked_.numel(), 1);
  script_->observed = scratch.narrow(0, running_.numel() + tracked_.numel() + 1, script_->buffer_values());
}

void RunningStatistics::commit(const std::optional<at::Tensor>& skip) {
  if (script_) {
    if (skip) script_->observed_weight.mul_(1 - *skip);
    script_->commit();
  }
  if (skip) weights_.mul_(1 - *skip);
  const at::Tensor weights = weights_.index_select(0, layer_of_);
  running_.lerp_(at::where(weights > 0, observed_ / weights, running_), momenta_);
  tracked_.add_(weights_ > 0);
}

}  // namespace lockstep
