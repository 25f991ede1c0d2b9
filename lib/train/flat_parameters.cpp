#include "lib/train/flat_parameters.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/nn/script.h"
#include "lib/ops/tuning.h"

namespace lockstep {

FlatParameters::FlatParameters(torch::nn::Module& model) {
  constexpr int64_t kAlignment = 16;  // Elements; a cache line of floats.
  for (const auto& named : model.named_parameters()) {
    const auto is_this = [&](const Entry& entry) { return entry.parameter.is_same(named.value()); };
    if (named.value().requires_grad() && std::ranges::none_of(entries_, is_this))
      entries_.push_back({named.key(), named.value()});
  }
  if (entries_.empty()) fail("the model has no parameter to train");
  std::ranges::reverse(entries_);

  int64_t size = 0;
  for (Entry& entry : entries_) {
    entry.offset = size;
    size += round_up(entry.parameter.numel(), kAlignment);
  }
  const at::NoGradGuard no_gradients;
  values_ = at::zeros({size}, entries_.front().parameter.options());
  for (const Entry& entry : entries_) entry.parameter.set_data(view(values_, entry).copy_(entry.parameter));
}

at::Tensor FlatParameters::view(const at::Tensor& buffer, const Entry& entry) {
  return buffer.as_strided(entry.parameter.sizes(), entry.parameter.strides(), buffer.storage_offset() + entry.offset);
}

void prepare_model(torch::nn::Module& model, at::Device device, at::ScalarType type) {
  const at::NoGradGuard no_gradients;
  const bool keeps_layout = nn::Script::in(model) != nullptr;  // Its code may call view().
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
