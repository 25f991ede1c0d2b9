#include "lib/train/step/model_buffers.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/graph/exported_model.h"

namespace lockstep {

NamedTensors buffers_written_in_place(const torch::nn::Module& model) {
  NamedTensors buffers;
  for (const auto& named : model.named_buffers()) buffers[named.key()] = named.value();
  if (const auto exported = graph::ExportedModel::in(model))
    std::erase_if(buffers, [&](const auto& named) { return !exported->writes(named.second); });
  for (const auto& layer : model.named_modules("", /*include_self=*/false)) {
    if (layer.value()->as<nn::BatchNorm>() == nullptr) continue;
    for (const auto& named : layer.value()->named_buffers()) buffers.erase(layer.key() + "." + named.key());
  }
  return buffers;
}

void require_synchronisable_norms(const torch::nn::Module& model) {
  if (nn::Script::in(model))
    bad_input(
        "TorchScript models (model.arch=script) do not support synchronised batch norm; set "
        "train.sync_batch_norm=false");
  if (const auto exported = graph::ExportedModel::in(model)) {
    if (const auto& norm = exported->foreign_batch_norm())
      bad_input(
          "train.sync_batch_norm cannot synchronise {}; write the model with lockstep_export.save, or set "
          "train.sync_batch_norm=false",
          *norm);
    return;
  }
  const auto refuse = [](const std::string& layer) {
    bad_input(
        "train.sync_batch_norm cannot synchronise {}, because it is not a lockstep::nn::BatchNorm; use that class in "
        "the model, or set train.sync_batch_norm=false",
        layer);
  };
  for (const auto& [key, buffer] : buffers_written_in_place(model)) {
    if (key.ends_with("running_mean")) refuse(fmt::format("the layer with the buffer '{}'", key));
  }
  // With track_running_stats=false, LibTorch's batch norm has no buffer to be recognised by.
  for (const auto& layer : model.named_modules("", /*include_self=*/false)) {
    if (layer.value()->name().starts_with("torch::nn::BatchNorm")) refuse(fmt::format("the layer '{}'", layer.key()));
  }
}

ModelBuffers::ModelBuffers(torch::nn::Module& model, const at::TensorOptions& options) : statistics_(model, options) {
  const std::shared_ptr<nn::Script> script = nn::Script::in(model);
  for (const auto& [key, buffer] : buffers_written_in_place(model)) {
    if (!script || !script->tracks(buffer)) others_.add(buffer);
  }
}

int64_t ModelBuffers::scratch_size() const {
  return statistics_.scratch_size() + (others_.values() > 0 ? 1 + others_.values() : 0);
}

void ModelBuffers::record_into(const at::Tensor& scratch) {
  statistics_.observe_into(scratch);
  statistics_.write_through(observations_);
  if (others_.values() == 0) return;
  samples_ = scratch.narrow(0, statistics_.scratch_size(), 1);
  change_sums_ = scratch.narrow(0, statistics_.scratch_size() + 1, others_.values());
}

void ModelBuffers::begin_step() {
  observations_->flush();  // Those of a forward pass between the steps must land before the sums are cleared.
  others_.save();
}

void ModelBuffers::record_changes(const Batch& batch) const {
  observations_->flush();
  if (samples_.defined() && !batch.stands_in) others_.record(batch.samples, change_sums_, samples_);
}

void ModelBuffers::commit(const at::Tensor& skip) {
  statistics_.commit(skip);
  if (!samples_.defined()) return;
  others_.restore();
  others_.apply(change_sums_, samples_ * (1 - skip));
}

}  // namespace lockstep
