#include "lib/train/step/optimizer.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/ops/weight_update.h"

namespace lockstep {

void OptimizerSettings::declare(Schema& schema) {
  schema.add("optimizer.name", name, "The optimiser, with the same mathematics as in torch.optim")
      .one_of({"sgd", "adam", "adamw"});
  schema
      .add("optimizer.lr", lr,
           "Learning rate at the peak of the schedule, before any scaling by optimizer.lr_reference_batch")
      .at_least(0)
      .may_change_if_allowed();
  schema
      .add("optimizer.lr_reference_batch", lr_reference_batch,
           "If set, the learning rate is optimizer.lr times train.global_batch divided by this batch size (linear "
           "scaling rule)")
      .at_least(1)
      .may_change_if_allowed();
  schema
      .add("optimizer.weight_decay", weight_decay,
           "Weight decay of all parameters; adamw decouples it from the gradient, and sgd and adam add it as an L2 "
           "penalty")
      .at_least(0)
      .may_change_if_allowed();
  schema.add("optimizer.momentum", momentum, "Momentum of the sgd optimiser").within(0, 1);
  schema.add("optimizer.nesterov", nesterov, "Use Nesterov momentum with the sgd optimiser").may_change_if_allowed();
  schema.add("optimizer.betas", betas, "Decay rates of the first and second moment estimates of adam and adamw")
      .length(2)
      .within(0, 0.999999)
      .may_change_if_allowed();
  schema.add("optimizer.eps", eps, "Small constant that adam and adamw add to the denominator of the update")
      .at_least(1e-30)
      .may_change_if_allowed();
}

void OptimizerSettings::check() const {
  if (name == "sgd" && nesterov && momentum == 0) bad_input("optimizer.nesterov needs an optimizer.momentum above 0");
  if (betas.empty()) bad_input("optimizer.betas is empty, but must be a list of 2 numbers");
}

double OptimizerSettings::peak_rate(int64_t global_batch) const {
  return lr_reference_batch ? lr * static_cast<double>(global_batch) / static_cast<double>(*lr_reference_batch) : lr;
}

Optimizer::Optimizer(OptimizerSettings settings, const FlatParameters& parameters)
    : settings_(std::move(settings)), parameters_(parameters) {
  if (settings_.name != "sgd") {
    buffers_["exp_avg"] = at::zeros_like(parameters.values());
    buffers_["exp_avg_sq"] = at::zeros_like(parameters.values());
    steps_ = at::zeros({}, parameters.values().options().dtype(at::kFloat));  // The type that the fused kernels take.
  } else if (settings_.momentum > 0) {
    buffers_["momentum_buffer"] = at::zeros_like(parameters.values());
  }
}

// The CUDA kernels read a float32, whatever the parameters are.
at::Tensor Optimizer::make_rate(double rate) const {
  return at::full({}, rate, parameters_.values().is_cpu() ? at::kDouble : at::kFloat);
}

void Optimizer::step(const at::Tensor& gradients, const at::Tensor& rate, const std::optional<at::Tensor>& skip,
                     std::optional<double> momentum) {
  using Rule = ops::WeightUpdate::Rule;
  const OptimizerSettings& s = settings_;
  ops::WeightUpdate update{.weights = parameters_.values(),
                           .gradients = gradients,
                           .lowered = lowered_,
                           .learning_rate = rate,
                           .skip = skip,
                           .weight_decay = s.weight_decay};
  if (s.name == "sgd") {
    update.rule = s.nesterov ? Rule::nesterov : Rule::sgd;
    if (s.momentum > 0) {
      update.first_moments = buffers_.at("momentum_buffer");
      update.first_decay = momentum.value_or(s.momentum);
    }
  } else {
    steps_.add_(1);
    if (skip) steps_.sub_(*skip);
    update.rule = s.name == "adam" ? Rule::adam : Rule::adamw;
    update.first_moments = buffers_.at("exp_avg");
    update.second_moments = buffers_.at("exp_avg_sq");
    update.steps = steps_;
    update.first_decay = momentum.value_or(s.betas[0]);
    update.second_decay = s.betas[1];
    update.epsilon = s.eps;
  }
  if (update.first_moments.defined()) update.current_first_decay = uploaded_momentum_;
  ops::update_weights(update);
}

void Optimizer::upload_momentum(double momentum) {
  if (!uploaded_momentum_.defined())
    uploaded_momentum_ = at::empty({}, parameters_.values().options().dtype(at::kDouble));
  uploaded_momentum_.fill_(momentum);
}

NamedTensors Optimizer::state() const {
  NamedTensors state;
  for (const auto& [kind, buffer] : buffers_) {
    for (const auto& entry : parameters_.entries()) {
      state[fmt::format("optimizer.{}.{}", entry.name, kind)] = FlatParameters::view(buffer, entry);
    }
  }
  if (steps_.defined()) state["optimizer.step"] = steps_;
  return state;
}

void clip_gradients(const FlatParameters& parameters, const at::Tensor& gradients, double limit) {
  // Each parameter's norm is taken first, because one float32 sum over millions of squares loses digits.
  std::vector<at::Tensor> parts;
  for (const auto& entry : parameters.entries())
    parts.push_back(gradients.narrow(0, entry.offset, entry.parameter.numel()));
  const at::Tensor norm = at::stack(at::_foreach_norm(parts)).norm();
  // An overflow in fp16 must not put NaN into the padding between parameters, which no later step overwrites.
  gradients.mul_((limit / (norm + 1e-6)).clamp_max(1).nan_to_num(0));
}

}  // namespace lockstep
