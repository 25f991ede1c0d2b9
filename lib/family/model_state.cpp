#include "lib/family/model_state.h"

#include <ATen/ATen.h>

#include "lib/nn/script.h"
#include "lib/ops/tuning.h"

namespace lockstep {

void prepare_model(torch::nn::Module& model, at::Device device, at::ScalarType type) {
  const at::NoGradGuard no_gradients;
  const bool keeps_layout = nn::Script::in(model) != nullptr;  // TorchScript code may call view().
  // Module::to() would convert the integer buffers too.
  for (const auto& [name, tensor] : model_state(model)) {
    const at::Tensor converted = tensor.detach().to(device, tensor.is_floating_point() ? type : tensor.scalar_type());
    tensor.set_data(tensor.dim() >= 4 && !keeps_layout ? ops::channels_innermost(converted) : converted.contiguous());
  }
}

NamedTensors model_state(const torch::nn::Module& model) {
  NamedTensors state;
  for (const auto& named : model.named_parameters()) state[named.key()] = named.value();
  for (const auto& named : model.named_buffers()) state[named.key()] = named.value();
  return state;
}

}  // namespace lockstep
