#include "lib/ops/weight_update.h"

#include <ATen/ATen.h>

#include "lib/ops/gpu/gpu_tensors.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using Rule = WeightUpdate::Rule;

void update_on_gpu(const WeightUpdate& u) {
  run_on_gpu(
      u.weights.device(),
      kernels::GpuUpdate{u.rule, u.weights.numel(), floats(u.weights), floats(u.gradients), floats(u.first_moments),
                         floats(u.second_moments), number_type(u.lowered.defined() ? u.lowered : u.weights),
                         address_of(u.lowered), floats(u.learning_rate), floats(u.skip.value_or(at::Tensor())),
                         floats(u.steps), u.first_decay, u.second_decay, static_cast<float>(u.weight_decay),
                         static_cast<float>(u.epsilon), address_of<double>(u.current_first_decay),
                         u.groups != nullptr ? floats(u.groups->by_block) : nullptr});
}

/// LibTorch's fused optimisers take the momentum only as a number on the host.
void update_in_separate_operations(const WeightUpdate& u) {
  const auto assign = [&](const at::Tensor& to, const at::Tensor& from) {
    to.copy_(u.skip ? at::where(*u.skip == 1, to, from) : from);
  };
  const at::Tensor& decay = u.current_first_decay;
  const at::Tensor rate = u.learning_rate.to(at::kDouble);
  const at::Tensor gradients = u.rule == Rule::adamw ? u.gradients : u.gradients.add(u.weights, u.weight_decay);
  if (u.rule == Rule::sgd || u.rule == Rule::nesterov) {
    assign(u.first_moments, decay * u.first_moments + gradients);
    assign(u.weights, u.weights - rate * (u.rule == Rule::sgd ? u.first_moments : gradients + decay * u.first_moments));
    return;
  }
  assign(u.first_moments, decay * u.first_moments + (1 - decay) * gradients);
  assign(u.second_moments, u.second_decay * u.second_moments + (1 - u.second_decay) * gradients.square());
  const at::Tensor steps = u.steps.to(at::kDouble);
  const at::Tensor denominators = (u.second_moments / (1 - at::pow(u.second_decay, steps))).sqrt() + u.epsilon;
  const at::Tensor decayed = u.rule == Rule::adamw ? u.weights * (1 - rate * u.weight_decay) : u.weights;
  assign(u.weights, decayed - rate / (1 - decay.pow(steps)) * u.first_moments / denominators);
}

WeightUpdate restricted_to(const UpdateGroups::Range& range, WeightUpdate u) {
  for (at::Tensor* flat : {&u.weights, &u.gradients, &u.first_moments, &u.second_moments, &u.lowered}) {
    if (flat->defined()) *flat = flat->slice(0, range.begin, range.end);
  }
  if (range.rate_factor != 1) u.learning_rate = u.learning_rate * range.rate_factor;
  u.weight_decay = range.weight_decay;
  u.groups = nullptr;
  return u;
}

WeightUpdate trial_update(Rule rule, at::ScalarType lowered, const at::TensorOptions& options) {
  const auto values = [&](int64_t salt) { return trial_values({1200}, salt).to(options); };
  return {.rule = rule,
          .weights = values(0),
          .gradients = values(1),
          .first_moments = values(2),
          .second_moments = values(3).abs() + 1,
          .lowered = at::zeros({1200}, options.dtype(lowered)),
          .learning_rate = at::full({}, 0.25, options),
          .steps = at::full({}, 3, options.dtype(at::kFloat)),
          .first_decay = 0.9,
          .second_decay = 0.99,
          .weight_decay = 0.1,
          .epsilon = 1e-3};
}

bool kernel_agrees(at::Device device, at::ScalarType lowered) {
  const UpdateGroups groups({{0, 48, 0.5, 0}, {48, 1200, 2, 0.2}}, device);
  return std::ranges::all_of(std::array{Rule::sgd, Rule::nesterov, Rule::adam, Rule::adamw}, [&](Rule rule) {
    WeightUpdate found = trial_update(rule, lowered, at::dtype(at::kFloat).device(device));
    WeightUpdate exact = trial_update(rule, at::kDouble, at::dtype(at::kDouble));
    if (rule == Rule::nesterov || rule == Rule::adamw) found.groups = exact.groups = &groups;
    update_on_gpu(found);
    update_weights_reference(exact);
    return is_within(1e-5, found.weights, exact.weights) && is_within(1e-2, found.lowered, exact.weights) &&
           is_within(1e-5, found.first_moments, exact.first_moments) &&
           is_within(1e-5, found.second_moments, exact.second_moments);
  });
}

bool has_kernel_for(const WeightUpdate& u) {
  const bool libtorch_suffices = !u.lowered.defined() && !u.current_first_decay.defined() && u.groups == nullptr;
  if (libtorch_suffices || !has_gpu_type(u.weights) || u.weights.numel() % 4 != 0) return false;
  static const bool is_right = passes_its_trial("the optimiser", [&] {
    return kernel_agrees(u.weights.device(), u.lowered.defined() ? u.lowered.scalar_type() : at::kHalf);
  });
  return is_right;
}

}  // namespace

UpdateGroups::UpdateGroups(const std::vector<Range>& given, at::Device device) {
  for (const Range& range : given) {
    const bool continues = !ranges.empty() && ranges.back().rate_factor == range.rate_factor &&
                           ranges.back().weight_decay == range.weight_decay;
    (continues ? ranges.back() : ranges.emplace_back(range)).end = range.end;
  }
  if (device.is_cpu()) return;
  const at::Tensor table = at::empty({ranges.back().end / kBlock, 2}, at::kFloat);
  for (const Range& range : ranges)
    table.slice(0, range.begin / kBlock, range.end / kBlock).copy_(at::tensor({range.rate_factor, range.weight_decay}));
  by_block = table.to(device);
}

void update_weights(const WeightUpdate& update) {
  has_kernel_for(update) ? update_on_gpu(update) : update_weights_reference(update);
}

void update_weights_reference(const WeightUpdate& u) {
  const at::NoGradGuard no_gradients;
  if (u.groups != nullptr) {
    for (const UpdateGroups::Range& range : u.groups->ranges) update_weights_reference(restricted_to(range, u));
    return;
  }
  if (u.current_first_decay.defined()) {
    update_in_separate_operations(u);
  } else if (u.rule == Rule::sgd || u.rule == Rule::nesterov) {
    // A buffer of zeros makes the first step come out right without being a special case.
    std::vector<at::Tensor> velocity;
    if (u.first_moments.defined()) velocity.push_back(u.first_moments);
    at::_fused_sgd_(u.weights, u.gradients, velocity, u.weight_decay, u.first_decay, u.learning_rate, /*dampening=*/0,
                    /*nesterov=*/u.rule == Rule::nesterov, /*maximize=*/false, /*is_first_step=*/false,
                    /*grad_scale=*/std::nullopt, /*found_inf=*/u.skip);
  } else {
    const auto update =
        u.rule == Rule::adam ? &at::_ops::_fused_adam__tensor_lr::call : &at::_ops::_fused_adamw__tensor_lr::call;
    update(u.weights, u.gradients, u.first_moments, u.second_moments, {}, u.steps, u.learning_rate, u.first_decay,
           u.second_decay, u.weight_decay, u.epsilon, /*amsgrad=*/false, /*maximize=*/false,
           /*grad_scale=*/std::nullopt, /*found_inf=*/u.skip);
  }
  if (u.lowered.defined()) u.lowered.copy_(u.weights);
}

}  // namespace lockstep::ops
