#include "lib/ops/convolution.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include "lib/core/recent_cache.h"
#include "lib/device/bf16_unit.h"
#include "lib/ops/bf16/pair_product.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/gradient_places.h"
#include "lib/ops/lowered_weights.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Plan {
  std::vector<int64_t> output_sizes;
  // Null if only the reference implementation supports the problem.
  std::shared_ptr<ConvolutionKernel> forward;
  std::shared_ptr<ConvolutionKernel> backward_input;
  std::shared_ptr<ConvolutionKernel> backward_weight;
  at::ScalarType output_type = at::kFloat;
  bool allows_gaps = false;  // Between the pixels of a tensor.

  bool is_complete() const { return forward && backward_input && backward_weight; }

  /// Returns `values` in a layout that the kernels can read.
  at::Tensor laid_out(const at::Tensor& values) const {
    return allows_gaps && values.stride(1) == 1 ? values : channels_innermost(values);
  }
};

/// Whether the sliding kernel is worthwhile. It reads all weights for each output row.
bool pays_to_slide(const ConvolutionProblem& problem) {
  constexpr int64_t kCachedFloats = 192 << 10;
  return c10::multiply_integers(problem.weight) <= kCachedFloats && problem.output.back() >= 6;
}

Plan choose_kernels(const ConvolutionProblem& problem) {
  if (const auto winograd = make_winograd_kernel(problem)) return {problem.output, winograd, winograd, winograd};
  if (const auto dilated = make_dilated_kernel(problem)) return {problem.output, dilated, dilated, dilated};
  const auto pointwise = make_pointwise_kernel(problem);
  if (pointwise && problem.input[1] >= 16 && problem.output[1] >= 16)
    return {problem.output, pointwise, pointwise, pointwise};
  const auto sliding = pays_to_slide(problem) ? make_sliding_kernel(problem) : nullptr;
  const auto product = pointwise ? pointwise : make_unfolded_kernel(problem);
  if (sliding && !all_are(problem.geometry.stride, 1))
    return {problem.output, sliding, problem.input[1] % 16 == 0 ? sliding : product, sliding};
  if (sliding && problem.input[1] < 16) return {problem.output, sliding, product, sliding};
  // For a dilation, oneDNN may fall back to plain loops.
  const auto direct = product && !all_are(problem.geometry.dilation, 1) ? nullptr : make_onednn_kernel(problem);
  const auto prefer_product = [&](bool is_faster) { return product && (is_faster || !direct) ? product : direct; };

  // oneDNN wins on wide maps. It loses where reordering the weights outweighs the arithmetic, in the input's gradient
  // under a stride, and in the weight's gradient over many channels.
  const int64_t positions = c10::multiply_integers(problem.output) / problem.output[1];
  const bool mostly_weights = positions <= 2 * problem.output[1];
  return {problem.output, prefer_product(mostly_weights),
          prefer_product(mostly_weights || pointwise || !all_are(problem.geometry.stride, 1)),
          sliding ? sliding : prefer_product(mostly_weights || problem.input[1] >= 64)};
}

Plan choose_bf16_kernel(const ConvolutionProblem& problem) {
  // AMX multiplies so fast that Winograd's transforms would take longer than the multiplications that they save.
  const auto winograd = simd::multiplies_tiles() ? nullptr : make_int16_winograd_kernel(problem);
  const auto kernel = winograd ? winograd : make_bf16_kernel(problem);
  return {problem.output, kernel, kernel, kernel, at::kBFloat16, /*allows_gaps=*/true};
}

Plan choose_grouped_kernels(const ConvolutionProblem& problem, bool in_bf16) {
  const at::ScalarType type = in_bf16 ? at::kBFloat16 : at::kFloat;
  if (const auto depthwise = make_depthwise_kernel(problem))
    return {problem.output, depthwise, depthwise, depthwise, type};
  const Plan bundle = in_bf16 ? choose_bf16_kernel(bundle_of(problem)) : choose_kernels(bundle_of(problem));
  const auto of_input = make_grouped_kernel(problem, bundle.backward_input);
  return {
      problem.output, make_grouped_kernel(problem, bundle.forward), of_input,
      bundle.backward_weight == bundle.backward_input ? of_input : make_grouped_kernel(problem, bundle.backward_weight),
      type};
}

Plan make_plan(at::IntArrayRef input, at::IntArrayRef weight, const ConvolutionGeometry& geometry, bool in_bf16) {
  // Leave invalid shapes to the reference implementation, which reports them.
  const size_t axes = geometry.stride.size();
  if (axes == 0 || input.size() != axes + 2 || weight.size() != axes + 2 || geometry.groups < 1 ||
      input[1] != weight[1] * geometry.groups || weight[0] % geometry.groups != 0)
    return {};
  ConvolutionProblem problem{input.vec(), weight.vec(), {input[0], weight[0]}, geometry};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t reach = geometry.dilation.at(axis) * (weight[axis + 2] - 1) + 1;
    const int64_t room = input[axis + 2] + 2 * geometry.padding.at(axis) - reach;
    if (room < 0 || geometry.padding[axis] < 0 || std::min(geometry.stride[axis], geometry.dilation[axis]) < 1)
      return {};
    problem.output.push_back(room / geometry.stride[axis] + 1);
  }
  if (geometry.groups > 1) return choose_grouped_kernels(problem, in_bf16);
  return in_bf16 ? choose_bf16_kernel(problem) : choose_kernels(problem);
}

bool runs_in_bf16(const at::Tensor& input, const at::Tensor& weight) {
  return multiplies_in_bf16(input) && has_tuned_type(weight) && !is_bf16(weight);
}

bool has_kernels_for(const at::Tensor& input, const at::Tensor& weight) {
  return runs_in_bf16(input, weight) || (is_tuned_for(input) && is_tuned_for(weight));
}

std::shared_ptr<const Plan> plan_for(at::IntArrayRef input, at::IntArrayRef weight, const ConvolutionGeometry& geometry,
                                     bool in_bf16) {
  // Never destroyed: the libraries behind the kernels may be gone by then.
  static auto* const plans = new RecentCache<std::vector<int64_t>, Plan>(1024);
  std::vector<int64_t> key{at::get_num_threads(), in_bf16 ? static_cast<int64_t>(bf16_unit()) : -1, geometry.groups};
  for (const at::IntArrayRef part : {input, weight, at::IntArrayRef(geometry.stride), at::IntArrayRef(geometry.padding),
                                     at::IntArrayRef(geometry.dilation)}) {
    key.insert(key.end(), part.begin(), part.end());
  }
  return plans->get(key, [&] { return std::make_shared<Plan>(make_plan(input, weight, geometry, in_bf16)); });
}

struct TunedConvolution : torch::autograd::Function<TunedConvolution> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::shared_ptr<const Plan>& plan) {
    context->save_for_backward({input, weight});
    keep_for_backward(*context, plan);
    at::Tensor output = empty_channels_innermost(plan->output_sizes, plan->output_type);
    plan->forward->forward(input, weight, output);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& weight = saved[1];
    const Plan* plan = kept_for_backward<Plan>(*context);
    const at::Tensor grad_output = plan->laid_out(grads[0]);
    const bool needs_input = context->needs_input_grad(0);
    const bool needs_weight = context->needs_input_grad(1);
    const at::Tensor grad_input = needs_input ? empty_channels_innermost(input.sizes(), input.options()) : at::Tensor();
    const at::Tensor grad_weight = needs_weight ? take_gradient_place(weight) : at::Tensor();
    if (needs_input && needs_weight && plan->backward_input == plan->backward_weight) {
      plan->backward_input->backward(grad_output, input, weight, grad_input, grad_weight);
    } else {
      if (needs_weight) plan->backward_weight->backward_weight(grad_output, input, grad_weight);
      // Computed last, so that the next layer finds this gradient in the cache.
      if (needs_input) plan->backward_input->backward_input(grad_output, weight, grad_input);
    }
    return {grad_input, grad_weight, {}};
  }
};

/// The forward pass of a transposed convolution is the input's gradient of the convolution that `plan` is for.
struct TunedTransposedConvolution : torch::autograd::Function<TunedTransposedConvolution> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::shared_ptr<const Plan>& plan, at::IntArrayRef output_sizes) {
    context->save_for_backward({input, weight});
    keep_for_backward(*context, plan);
    at::Tensor output = empty_channels_innermost(output_sizes, plan->output_type);
    plan->backward_input->backward_input(input, weight, output);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const Plan* plan = kept_for_backward<Plan>(*context);
    const at::Tensor grad_output = plan->laid_out(grads[0]);
    variable_list results(4);
    if (context->needs_input_grad(1))
      plan->backward_weight->backward_weight(saved[0], grad_output, results[1] = take_gradient_place(saved[1]));
    if (context->needs_input_grad(0))
      plan->forward->forward(grad_output, saved[1],
                             results[0] = empty_channels_innermost(saved[0].sizes(), saved[0].options()));
    return results;
  }
};

}  // namespace

at::Tensor convolution(const at::Tensor& input, const at::Tensor& weight, const ConvolutionGeometry& geometry) {
  const bool has_kernels = has_kernels_for(input, weight);
  if (are_tuned_kernels_enabled() && meets_only_its_centre(input.sizes(), weight.sizes(), geometry) &&
      (!has_kernels || geometry.groups != 1 || !all_are(geometry.stride, 1))) {
    return convolution(input, weight.slice(2, 1, 2).slice(3, 1, 2), {geometry.stride, {0, 0}, {1, 1}, geometry.groups});
  }
  if (has_kernels) {
    if (const auto plan = plan_for(input.sizes(), weight.sizes(), geometry, runs_in_bf16(input, weight));
        plan->is_complete())
      return TunedConvolution::apply(plan->laid_out(input), channels_innermost(weight), plan);
  }
  return convolution_reference(input, lowered(weight), geometry);
}

at::Tensor transposed_convolution(const at::Tensor& input, const at::Tensor& weight,
                                  const ConvolutionGeometry& geometry, at::IntArrayRef output_padding) {
  const size_t axes = geometry.stride.size();
  if (has_kernels_for(input, weight) && input.sizes().size() == axes + 2 && weight.dim() == input.dim()) {
    std::vector<int64_t> sizes{input.size(0), weight.size(1) * geometry.groups};
    for (size_t i = 0; i < axes; ++i) {
      sizes.push_back((input.sizes()[i + 2] - 1) * geometry.stride[i] - 2 * geometry.padding.at(i) +
                      geometry.dilation.at(i) * (weight.sizes()[i + 2] - 1) + output_padding.at(i) + 1);
    }
    if (std::ranges::min(sizes) > 0) {
      const auto plan = plan_for(sizes, weight.sizes(), geometry, runs_in_bf16(input, weight));
      if (plan->is_complete() && input.sizes().equals(plan->output_sizes)) {
        return TunedTransposedConvolution::apply(plan->laid_out(input.to(plan->output_type)),
                                                 channels_innermost(weight), plan, at::IntArrayRef(sizes));
      }
    }
  }
  return transposed_convolution_reference(input, lowered(weight), geometry, output_padding);
}

at::Tensor transposed_convolution_reference(const at::Tensor& input, const at::Tensor& weight,
                                            const ConvolutionGeometry& geometry, at::IntArrayRef output_padding) {
  const auto& [stride, padding, dilation, groups] = geometry;
  if (stride.size() == 1)
    return at::conv_transpose1d(input, weight, {}, stride, padding, output_padding, groups, dilation);
  if (stride.size() == 2)
    return at::conv_transpose2d(input, weight, {}, stride, padding, output_padding, groups, dilation);
  return at::conv_transpose3d(input, weight, {}, stride, padding, output_padding, groups, dilation);
}

at::Tensor convolution_reference(const at::Tensor& input, const at::Tensor& weight,
                                 const ConvolutionGeometry& geometry) {
  // at::convolution() is not used, because autocast does not cover it on every device.
  const auto& [stride, padding, dilation, groups] = geometry;
  if (stride.size() == 1) return at::conv1d(input, weight, std::nullopt, stride, padding, dilation, groups);
  if (stride.size() == 2) return at::conv2d(input, weight, std::nullopt, stride, padding, dilation, groups);
  return at::conv3d(input, weight, std::nullopt, stride, padding, dilation, groups);
}

}  // namespace lockstep::ops
