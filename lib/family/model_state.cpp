#include "lib/family/model_state.h"

#include <ATen/ATen.h>

#include "lib/graph/exported_model.h"
#include "lib/nn/script.h"
#include "lib/ops/tuning.h"

namespace lockstep {

void prepare_model(torch::nn::Module& model, at::Device device, at::ScalarType type) {
  const at::NoGradGuard no_gradients;
  const bool keeps_layout = nn::Script::in(model) != nullptr;  // TorchScript code may call view().
  const auto exported = graph::ExportedModel::in(model);
  if (exported) exported->place(device, type);
  // Module::to() would convert the integer buffers too.
  for (const auto& [name, tensor] : model_state(model)) {
    const at::Tensor converted = tensor.detach().to(device, tensor.is_floating_point() ? type : tensor.scalar_type());
    const bool is_filter = tensor.dim() >= 4 && !keeps_layout && (!exported || exported->is_filter(tensor));
    tensor.set_data(is_filter ? ops::channels_innermost(converted) : converted.contiguous());
  }
}

NamedTensors model_state(const torch::nn::Module& model) {
  NamedTensors state;
  for (const auto& named : model.named_parameters()) state[named.key()] = named.value();
  for (const auto& named : model.named_buffers()) state[named.key()] = named.value();
  return state;
}

NamedTensors without_private_tensors(NamedTensors state) {
  std::erase_if(state, [](const auto& named) { return named.first.starts_with(graph::kPrivatePrefix); });
  return state;
}

std::string graph_for_checkpoints(const torch::nn::Module& model) {
  const auto exported = graph::ExportedModel::in(model);
  return exported ? exported->graph_bytes() : "";
}

}  // namespace lockstep
