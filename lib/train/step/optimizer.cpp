#include "lib/train/step/optimizer.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/train/step/directions.h"
#include "lib/train/step/shared_directions.h"

namespace lockstep {
namespace {

bool has_own_direction(const std::string& name) { return name == "lars" || name == "lamb" || name == "muon"; }
bool has_adam_state(const std::string& name) { return name != "sgd" && name != "lars"; }
bool is_dampened(const OptimizerSettings& settings) { return settings.dampening > 0 && settings.momentum > 0; }

/// Muon takes the matrices, but leaves the model's first and last one to AdamW, as its authors advise.
std::vector<bool> find_hidden_matrices(const FlatParameters& parameters) {
  std::vector<bool> chosen;
  for (const auto& [key, values, offset] : parameters.entries())
    chosen.push_back(values.dim() > 1 && values.size(0) > 1 && values.numel() > values.size(0));
  if (const auto last = std::find(chosen.begin(), chosen.end(), true); last != chosen.end()) *last = false;
  if (const auto first = std::find(chosen.rbegin(), chosen.rend(), true); first != chosen.rend()) *first = false;
  return chosen;
}

ops::UpdateGroups groups_for(const FlatParameters& parameters, const std::vector<ParameterOptions>& options,
                             bool applies_decay) {
  std::vector<ops::UpdateGroups::Range> ranges(options.size());
  for (size_t i = 0; i < options.size(); ++i) {
    const int64_t end = i + 1 < options.size() ? parameters.entries()[i + 1].offset : parameters.size();
    ranges[i] = {parameters.entries()[i].offset, end, options[i].lr_factor,
                 applies_decay ? options[i].weight_decay : 0};
  }
  return {ranges, parameters.values().device()};
}

}  // namespace

void OptimizerSettings::declare(Schema& schema) {
  schema
      .add("optimizer.name", name,
           "The optimiser, with the same mathematics as in torch.optim, or for lars and lamb as in timm")
      .one_of({"sgd", "adam", "adamw", "lars", "lamb", "muon"});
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
           "Weight decay; adamw, lamb and muon decouple it from the gradient, and the other optimisers add it as an L2 "
           "penalty")
      .at_least(0)
      .may_change_if_allowed();
  schema.add("optimizer.momentum", momentum, "Momentum of the sgd, lars and muon optimisers").within(0, 1);
  schema
      .add("optimizer.dampening", dampening,
           "With the sgd optimiser, the fraction of each gradient after the first that is left out of the momentum")
      .within(0, 1);
  schema.add("optimizer.nesterov", nesterov, "Use Nesterov momentum with the sgd and lars optimisers; muon always does")
      .may_change_if_allowed();
  schema
      .add("optimizer.betas", betas,
           "Decay rates of the first and second moment estimates of adam, adamw and lamb, and of the parameters that "
           "muon leaves to AdamW")
      .length(2)
      .within(0, 0.999999)
      .may_change_if_allowed();
  schema.add("optimizer.eps", eps, "Small constant that all optimisers but sgd add to the denominator of the update")
      .at_least(1e-30)
      .may_change_if_allowed();
  schema
      .add("optimizer.trust_coefficient", trust_coefficient,
           "With the lars optimiser, the length to which each tensor's gradient is scaled, as a fraction of the "
           "length of its weights")
      .at_least(0)
      .may_change_if_allowed();
  groups.declare(schema);
}

void OptimizerSettings::check() const {
  if (!has_adam_state(name) && nesterov && momentum == 0)
    bad_input("optimizer.nesterov needs an optimizer.momentum above 0");
  if (dampening > 0 && (name != "sgd" || nesterov))
    bad_input("optimizer.dampening is only for optimizer.name=sgd without optimizer.nesterov");
  if (betas.empty()) bad_input("optimizer.betas is empty, but must be a list of 2 numbers");
  if (name == "lars" && weight_decay == 0 && groups.groups.empty())
    bad_input("optimizer.name is lars, which adapts only parameters with weight decay; set optimizer.weight_decay");
  groups.check();
}

double OptimizerSettings::peak_rate(int64_t global_batch) const {
  return lr_reference_batch ? lr * static_cast<double>(global_batch) / static_cast<double>(*lr_reference_batch) : lr;
}

Optimizer::Optimizer(OptimizerSettings settings, const FlatParameters& parameters)
    : settings_(std::move(settings)),
      parameters_(parameters),
      options_(settings_.groups.assign(parameters, settings_.weight_decay)),
      is_orthogonalised_(settings_.name == "muon" ? find_hidden_matrices(parameters)
                                                  : std::vector<bool>(options_.size())),
      groups_(groups_for(parameters, options_,
                         /*applies_decay=*/!has_own_direction(settings_.name) && !is_dampened(settings_))) {
  if (has_adam_state(settings_.name)) {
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
                           .weight_decay = groups_.ranges[0].weight_decay};
  if (groups_.ranges.size() > 1 || groups_.ranges[0].rate_factor != 1) update.groups = &groups_;
  if (steps_.defined()) {
    steps_.add_(1);
    if (skip) steps_.sub_(*skip);
  }
  if (sharing_with_ != nullptr) {
    take_shared_directions(gradients, skip, momentum);
  } else if (has_own_direction(s.name)) {
    take_directions(gradients, skip, momentum);
  }
  if (is_dampened(s)) dampen(gradients);
  if (!has_adam_state(s.name)) {
    update.rule = s.nesterov ? Rule::nesterov : Rule::sgd;
    if (s.momentum > 0) {
      update.first_moments = buffers_.at("momentum_buffer");
      update.first_decay = momentum.value_or(s.momentum);
    }
  } else if (!has_own_direction(s.name)) {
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

void Optimizer::take_directions(const at::Tensor& gradients, const std::optional<at::Tensor>& skip,
                                std::optional<double> momentum) const {
  const at::NoGradGuard no_gradients;
  const OptimizerSettings& s = settings_;
  const auto rule_with = [&](double first_decay) -> MomentRule {
    if (!steps_.defined()) return {};
    const at::TensorOptions exact = gradients.options().dtype(at::kDouble);
    return MomentRule::of_step(
        uploaded_momentum_.defined() ? uploaded_momentum_ : at::full({}, momentum.value_or(first_decay), exact),
        s.betas[1], s.eps, steps_.to(at::kDouble), skip ? *skip == 1 : at::zeros({}, exact.dtype(at::kBool)),
        gradients.scalar_type());
  };
  const MomentRule of_adam = rule_with(s.betas[0]);
  const MomentRule of_muon = rule_with(s.momentum);
  for (size_t i = 0; i < options_.size(); ++i) {
    const auto view = [&](const at::Tensor& flat) { return FlatParameters::view(flat, parameters_.entries()[i]); };
    const auto moments = [&](const char* kind) { return steps_.defined() ? view(buffers_.at(kind)) : at::Tensor(); };
    const ParameterViews parameter{view(parameters_.values()), view(gradients), moments("exp_avg"),
                                   moments("exp_avg_sq"), options_[i].weight_decay};
    if (s.name == "lars") {
      take_lars_direction(parameter, s.trust_coefficient, s.eps);
    } else if (s.name == "lamb") {
      take_lamb_direction(parameter, of_adam);
    } else if (is_orthogonalised_[i]) {
      update_muon_momentum(parameter, of_muon);
      if (sharing_with_ == nullptr || owners_[i] == sharing_with_->rank()) take_muon_direction(parameter, of_muon);
    } else {
      take_adamw_direction(parameter, of_adam);
    }
  }
}

// A GPU multiplies the matrices in less time than an all-reduce of the result would take.
void Optimizer::share_work(Communicator& comm) {
  if (comm.size() == 1 || !parameters_.values().is_cpu() || std::ranges::count(is_orthogonalised_, true) < 2) return;
  std::vector<double> costs(options_.size());
  for (size_t i = 0; i < costs.size(); ++i)
    if (is_orthogonalised_[i]) costs[i] = muon_cost(parameters_.entries()[i].parameter);
  owners_ = divide_among_ranks(costs, comm.size());
  sharing_with_ = &comm;
}

void Optimizer::take_shared_directions(const at::Tensor& gradients, const std::optional<at::Tensor>& skip,
                                       std::optional<double> momentum) {
  const Stopwatch stopwatch;
  const double waited_before = pulse::read().seconds_waited;
  take_directions(gradients, skip, momentum);
  exchange_directions(parameters_, gradients, owners_, *sharing_with_);
  shared_time_.waiting += pulse::read().seconds_waited - waited_before;
  shared_time_.total += stopwatch.seconds();
}

void Optimizer::dampen(const at::Tensor& gradients) const {
  for (size_t i = 0; i < options_.size(); ++i) {
    const FlatParameters::Entry& entry = parameters_.entries()[i];
    FlatParameters::view(gradients, entry)
        .add_(FlatParameters::view(parameters_.values(), entry), options_[i].weight_decay);
  }
  // PyTorch starts the momentum with the whole first gradient.
  const at::Tensor has_started = buffers_.at("momentum_buffer").any().to(gradients.scalar_type());
  gradients.mul_(1 - settings_.dampening * has_started);
}

std::vector<std::string> Optimizer::describe() const {
  std::vector<std::string> lines = describe_groups(parameters_, options_);
  if (settings_.name != "muon") return lines;
  const int64_t matrices = std::count(is_orthogonalised_.begin(), is_orthogonalised_.end(), true);
  lines.push_back(fmt::format("Muon updates {}, and AdamW the other {}", format_count(matrices, "tensor"),
                              format_count(std::ssize(options_) - matrices)));
  if (sharing_with_ != nullptr) lines.back() += "; the ranks divide Muon's tensors among them";
  return lines;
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
