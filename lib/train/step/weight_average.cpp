#include "lib/train/step/weight_average.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace lockstep {

WeightAverage::WeightAverage(const torch::nn::Module& model, const FlatParameters& parameters, double decay)
    : model_(model), parameters_(parameters), decay_(decay) {
  if (decay == 0) return;
  of_parameters_ = at::zeros_like(parameters.values());
  for (const FlatParameters::Entry& entry : parameters.entries())
    pairs_.push_back({entry.name, entry.parameter, FlatParameters::view(of_parameters_, entry)});

  int64_t size = 0;
  for (const auto& named : model.named_buffers()) {
    const at::Tensor& buffer = named.value();
    const auto is_same = [&](const at::Tensor& other) { return other.is_same(buffer); };
    if (buffer.scalar_type() != of_parameters_.scalar_type() || std::ranges::any_of(buffers_, is_same)) continue;
    buffers_.push_back(buffer);
    pairs_.push_back({named.key(), buffer, {}});
    size += buffer.numel();
  }
  of_buffers_ = at::zeros({size}, of_parameters_.options());
  for (int64_t offset = 0; Pair& pair : std::span(pairs_).last(buffers_.size())) {
    pair.average = of_buffers_.narrow(0, offset, pair.live.numel()).view(pair.live.sizes());
    offset += pair.live.numel();
  }
}

void WeightAverage::restart() const {
  const at::NoGradGuard no_gradients;
  for (const Pair& pair : pairs_) pair.average.copy_(pair.live);
}

void WeightAverage::update(const at::Tensor& skip) const {
  if (decay_ == 0) return;
  const at::NoGradGuard no_gradients;
  const at::Tensor share = (1 - skip).to(of_parameters_.scalar_type()) * (1 - decay_);
  of_parameters_.lerp_(parameters_.values(), share);
  if (buffers_.empty()) return;
  // A constant buffer may be infinite, as an attention mask is.
  const at::Tensor live = at::flatten_dense_tensors(buffers_);
  of_buffers_.copy_(at::where(live == of_buffers_, live, of_buffers_.lerp(live, share)));
}

NamedTensors WeightAverage::averaged_state() const {
  NamedTensors state = model_state(model_);
  for (auto& named : state) {
    const auto pair = std::ranges::find_if(pairs_, [&](const Pair& each) { return each.live.is_same(named.second); });
    if (pair != pairs_.end()) named.second = pair->average;
  }
  return state;
}

NamedTensors WeightAverage::unaveraged_state() const {
  NamedTensors state;
  for (const Pair& pair : pairs_) state[fmt::format("optimizer.{}.unaveraged", pair.key)] = pair.live;
  return state;
}

void WeightAverage::exchange() const {
  const at::NoGradGuard no_gradients;
  for (const Pair& pair : pairs_) {
    const at::Tensor live = pair.live.clone();
    pair.live.copy_(pair.average);
    pair.average.copy_(live);
  }
}

}  // namespace lockstep
