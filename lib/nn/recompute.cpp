#include "lib/nn/recompute.h"

#include <ATen/autocast_mode.h>
#include <torch/autograd.h>

#include "lib/device/precision.h"
#include "lib/ops/support/autograd_support.h"

namespace lockstep::nn {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Plan {
  Segment segment;
  size_t inputs;
  variable_list parameters;
  Precision precision;
};

struct Recomputed : torch::autograd::Function<Recomputed> {
  /// `operands` are the inputs and then the parameters.
  static at::Tensor forward(AutogradContext* context, at::TensorList operands,
                            const std::shared_ptr<const Plan>& plan) {
    context->save_for_backward(operands.slice(0, plan->inputs).vec());
    ops::keep_for_backward(*context, plan);
    return plan->segment(operands.slice(0, plan->inputs));
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const Plan& plan = *ops::kept_for_backward<Plan>(*context);
    variable_list operands = context->get_saved_variables();
    for (size_t i = 0; i < plan.inputs; ++i)
      operands[i] = operands[i].detach().requires_grad_(context->needs_input_grad(i));
    const at::Tensor output = [&] {
      const at::AutoGradMode with_gradients(true);
      const Autocast autocast(plan.precision);
      return plan.segment(operands);
    }();

    operands.insert(operands.end(), plan.parameters.begin(), plan.parameters.end());
    variable_list wanted;
    std::ranges::copy_if(operands, std::back_inserter(wanted), &at::Tensor::requires_grad);
    variable_list found = torch::autograd::grad({output}, wanted, grads, {}, false, /*allow_unused=*/true);
    variable_list results(operands.size() + 1);
    for (size_t i = 0, next = 0; i < operands.size(); ++i) {
      if (operands[i].requires_grad()) results[i] = std::move(found[next++]);
    }
    return results;
  }
};

}  // namespace

at::Tensor recomputed(const Module& owner, const Segment& segment, at::TensorList inputs) {
  if (!at::GradMode::is_enabled()) return segment(inputs);
  Precision precision{.device = inputs[0].device().type()};
  if (at::autocast::is_autocast_enabled(precision.device))
    precision.lowered = at::autocast::get_autocast_dtype(precision.device);
  const auto plan = std::make_shared<const Plan>(Plan{segment, inputs.size(), owner.parameters(), precision});
  variable_list operands = inputs.vec();
  operands.insert(operands.end(), plan->parameters.begin(), plan->parameters.end());
  return Recomputed::apply(at::TensorList(operands), plan);
}

}  // namespace lockstep::nn
