#include "lib/train/step/flat_parameters.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/device/cpu.h"
#include "lib/ops/weight_update.h"

namespace lockstep {

FlatParameters::FlatParameters(torch::nn::Module& model) {
  constexpr int64_t kAlignment = ops::UpdateGroups::kBlock;  // It is also a cache line of floats.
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
  return_free_memory();  // The gradients and the optimiser's state are too large to reuse the parameters' old places.
}

at::Tensor FlatParameters::view(const at::Tensor& buffer, const Entry& entry) {
  return buffer.as_strided(entry.parameter.sizes(), entry.parameter.strides(), buffer.storage_offset() + entry.offset);
}

}  // namespace lockstep
