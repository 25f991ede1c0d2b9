#include "lib/ops/lowered_weights.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <torch/autograd.h>

#include <unordered_map>

#include "lib/ops/gpu/gpu_tensors.h"
#include "lib/ops/support/autograd_support.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Copies {
  at::Tensor weights;
  at::Tensor copy;
  std::unordered_map<const c10::TensorImpl*, at::Tensor> gradients;
};

// The backward pass runs on the thread that calls backward(); see Device.
thread_local Copies copies;

/// A parameter, and the 16-bit copy of all its values, which may have another shape.
struct Pair {
  at::Tensor parameter;
  at::Tensor copy;
};

struct Lowered : torch::autograd::Function<Lowered> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& /*parameter*/,
                            const std::shared_ptr<const Pair>& pair) {
    keep_for_backward(*context, pair);
    return pair->copy.tensor_data();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const auto& [parameter, copy] = *kept_for_backward<Pair>(*context);
    const at::Tensor laid_out = have_same_layout(grads[0], copy) ? grads[0] : at::empty_like(copy).copy_(grads[0]);
    const at::Tensor gradient = laid_out.as_strided(parameter.sizes(), parameter.strides());
    // A loss that contains a gradient gets it from autograd in the usual way.
    if (at::GradMode::is_enabled()) return {gradient, {}};
    at::Tensor& sum = copies.gradients[parameter.unsafeGetTensorImpl()];
    sum = sum.defined() ? sum.to(at::kFloat) + gradient : gradient;
    return {{}, {}};
  }
};

/// `pattern` is a view of all values of `parameter`.
at::Tensor lower_whole(const at::Tensor& parameter, const at::Tensor& pattern) {
  const at::Tensor copy = copies.copy.as_strided(pattern.sizes(), pattern.strides(), pattern.storage_offset());
  return Lowered::apply(parameter, std::make_shared<const Pair>(Pair{parameter, copy}));
}

}  // namespace

UseLoweredWeights::UseLoweredWeights(const at::Tensor& weights, const at::Tensor& copy) { copies = {weights, copy}; }
UseLoweredWeights::~UseLoweredWeights() { copies = {}; }

at::Tensor lowered(const at::Tensor& weight) {
  if (!copies.copy.defined() || !weight.defined() || !weight.is_alias_of(copies.weights) || !weight.requires_grad() ||
      !at::autocast::is_autocast_enabled(weight.device().type()))
    return weight;
  const at::Tensor parameter = weight.is_view() ? at::Tensor(weight._base()) : weight;
  if (!parameter.is_leaf() || !parameter.requires_grad()) return weight;
  if (weight.numel() == parameter.numel() && weight.is_non_overlapping_and_dense())
    return lower_whole(parameter, weight);
  return lower_whole(parameter, parameter).as_strided(weight.sizes(), weight.strides(), weight.storage_offset());
}

at::Tensor take_lowered_gradient(const at::Tensor& parameter) {
  const auto found = copies.gradients.extract(parameter.unsafeGetTensorImpl());
  return found.empty() ? at::Tensor() : found.mapped();
}

}  // namespace lockstep::ops
