#include "lib/ops/dense.h"

#include <ATen/ATen.h>
#include <ATen/Context.h>
#include <torch/autograd.h>

#include <algorithm>

#include "lib/core/bytes.h"
#include "lib/ops/bf16/linear.h"
#include "lib/ops/gemm/dense_simd.h"
#include "lib/ops/gemm/product.h"
#include "lib/ops/gradient_places.h"
#include "lib/ops/lowered_weights.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

at::Tensor as_rows(const at::Tensor& values) { return values.reshape({-1, values.size(-1)}); }

/// Writes directly into the reducer's buffer if it can.
at::Tensor weight_gradient(const at::Tensor& grad_output, const at::Tensor& input, const at::Tensor& weight) {
  at::Tensor gradient = weight.is_contiguous() ? take_gradient_place(weight) : at::empty(weight.sizes(), at::kFloat);
  sum_outer_products(as_rows(grad_output), as_rows(input), gradient);
  return gradient;
}

/// Divides an output into blocks of rows that share one bias vector.
struct Blocks {
  static constexpr int64_t kRows = 128;

  Blocks(const at::Tensor& output, const at::Tensor& shift)
      : columns(output.size(-1)),
        shifts(shift.numel() / columns),
        rows_each(output.numel() / shift.numel()),
        blocks_each(divide_up(rows_each, kRows)) {}

  /// Calls body(block, index of its bias vector, offset of its first value, its extent).
  template <class Body>
  void for_each(const Body& body) const {
    constexpr int64_t kValuesWorthAThread = 1 << 13;
    for_each_in_parallel(shifts * blocks_each, threads_for(shifts * rows_each * columns, kValuesWorthAThread),
                         [&](int64_t block) {
                           const int64_t row = block % blocks_each * kRows;
                           body(block, block / blocks_each, (block / blocks_each * rows_each + row) * columns,
                                simd::Rows{std::min(kRows, rows_each - row), columns, columns});
                         });
  }

  int64_t columns;
  int64_t shifts;
  int64_t rows_each;
  int64_t blocks_each;
};

struct BeforeActivation {
  at::Tensor gradient;
  at::Tensor of_shift;
};

/// Propagates a gradient through the activation and the bias. `output` is undefined if there is no activation.
BeforeActivation through_activation(const at::Tensor& gradient, const at::Tensor& output, const at::Tensor& shift,
                                    float slope) {
  const at::Tensor grad = gradient.contiguous();
  const at::Tensor passed = output.defined() ? at::empty_like(output) : grad;
  const Blocks blocks(grad, shift);
  const at::Tensor sums = at::zeros({blocks.shifts, blocks.blocks_each, blocks.columns}, shift.options());
  blocks.for_each([&](int64_t block, int64_t /*sample*/, int64_t start, const simd::Rows& rows) {
    float* const of_block = floats(sums, block * rows.columns);
    if (is_bf16(grad)) {
      using simd::Bf16;
      simd::pass_bf16_gradient(rows, values_of<Bf16>(output, start), slope, values_of<Bf16>(grad, start),
                               values_of<Bf16>(passed, start), of_block);
    } else {
      simd::pass_gradient(rows, floats(output, start), slope, floats(grad, start), floats(passed, start), of_block);
    }
  });
  return {passed, sums.sum(1).view_as(shift)};
}

struct TunedDense : torch::autograd::Function<TunedDense> {
  /// `factors` alternates between an input and its weight.
  static at::Tensor forward(AutogradContext* context, at::TensorList factors, const at::Tensor& shift, double slope) {
    std::vector<int64_t> sizes = factors[0].sizes().vec();
    sizes.back() = shift.size(-1);
    at::Tensor output = at::empty(sizes, shift.options());
    for (size_t i = 0; i < factors.size(); i += 2)
      multiply(as_rows(factors[i]), factors[i + 1].t(), as_rows(output), /*adds=*/i > 0);
    Blocks(output, shift).for_each([&](int64_t /*block*/, int64_t sample, int64_t start, const simd::Rows& rows) {
      simd::shift_and_activate(rows, floats(shift, sample * rows.columns), static_cast<float>(slope),
                               floats(output, start));
    });
    variable_list saved = factors.vec();
    saved.insert(saved.end(), {shift, slope != 1 ? output : at::Tensor()});
    context->save_for_backward(saved);
    context->saved_data["slope"] = slope;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const size_t factors = saved.size() - 2;
    const auto slope = static_cast<float>(context->saved_data["slope"].toDouble());
    const auto [passed, of_shift] = through_activation(grads[0], saved.back(), saved[factors], slope);
    variable_list results(saved.size());
    results[factors] = of_shift;
    for (size_t i = 0; i < factors; i += 2) {
      if (context->needs_input_grad(i + 1)) results[i + 1] = weight_gradient(passed, saved[i], saved[i + 1]);
      if (context->needs_input_grad(i)) results[i] = product(as_rows(passed), saved[i + 1]).view(saved[i].sizes());
    }
    return results;
  }
};

/// Like TunedDense, with a bfloat16 output. Without a shift, the slope must be 1.
struct Bf16Dense : torch::autograd::Function<Bf16Dense> {
  static at::Tensor forward(AutogradContext* context, at::TensorList factors, const std::optional<at::Tensor>& shift,
                            double slope) {
    at::Tensor output = bf16::linear(factors, shift.value_or(at::Tensor()), static_cast<float>(slope));
    variable_list saved = factors.vec();
    saved.insert(saved.end(), {shift.value_or(at::Tensor()), slope != 1 ? output : at::Tensor()});
    context->save_for_backward(saved);
    context->saved_data["slope"] = slope;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const size_t factors = saved.size() - 2;
    const at::Tensor& shift = saved[factors];
    const auto slope = static_cast<float>(context->saved_data["slope"].toDouble());
    const auto [passed, of_shift] =
        shift.defined() ? through_activation(grads[0], saved.back(), shift, slope) : BeforeActivation{grads[0]};
    std::vector<bool> wanted(factors);
    for (size_t i = 0; i < factors; ++i) wanted[i] = context->needs_input_grad(i);
    variable_list results = bf16::linear_gradients({saved.data(), factors}, wanted, passed);
    results.insert(results.end(), {of_shift, {}});
    return results;
  }
};

struct TunedLinear : torch::autograd::Function<TunedLinear> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight) {
    context->save_for_backward({input, weight});
    std::vector<int64_t> sizes = input.sizes().vec();
    sizes.back() = weight.size(0);
    at::Tensor output = at::empty(sizes, input.options());
    multiply(as_rows(input), weight.t(), as_rows(output));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor rows = as_rows(grads[0]);
    variable_list results(2);
    if (context->needs_input_grad(1)) results[1] = weight_gradient(rows, saved[0], saved[1]);
    if (context->needs_input_grad(0)) results[0] = product(rows, saved[1]).view(saved[0].sizes());
    return results;
  }
};

/// Invalid shapes are left to the reference implementation, which reports them.
bool takes_bf16_kernel(const DenseInputs& in) {
  for (size_t i = 0; i < in.inputs.size(); ++i) {
    const at::Tensor& input = in.inputs[i];
    const at::Tensor& weight = in.weights.at(i);
    if (!multiplies_in_bf16(input) || !has_tuned_type(weight) || is_bf16(weight) || input.dim() == 0 ||
        weight.dim() != 2)
      return false;
    const auto rows_of = [](const at::Tensor& values) { return values.sizes().slice(0, values.dim() - 1); };
    if (rows_of(input) != rows_of(in.inputs[0]) || !weight.sizes().equals({in.weights[0].size(0), input.size(-1)}))
      return false;
  }
  return !in.shift.defined() || (has_tuned_type(in.shift) && in.shift.size(-1) == in.weights.at(0).size(0));
}

std::vector<at::Tensor> factors_of(const DenseInputs& in) {
  std::vector<at::Tensor> factors;
  for (size_t i = 0; i < in.inputs.size(); ++i) factors.insert(factors.end(), {in.inputs[i], in.weights.at(i)});
  return factors;
}

/// at::linear(), with the weights' 16-bit copies if there are any, and in all of float32's digits under NoTF32Guard.
at::Tensor linear_by_libtorch(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {}) {
  // With a bias, the multiplication would go to cuBLASLt, which the guard does not reach.
  if (bias.defined() && !input.is_cpu() && at::NoTF32Guard::should_disable_tf32())
    return at::linear(input, weight) + bias;
  return at::linear(input, lowered(weight), lowered(bias));
}

}  // namespace

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  const bool in_bf16 = takes_bf16_kernel({{input}, {weight}, bias});
  if (!in_bf16 && (!is_tuned_for(input) || !is_tuned_for(weight))) return linear_by_libtorch(input, weight, bias);
  if (bias.defined()) return dense({{input}, {weight}, bias});
  if (!in_bf16) return TunedLinear::apply(input, weight);
  const std::array factors{input, weight};
  return Bf16Dense::apply(at::TensorList(factors), std::optional<at::Tensor>(), /*slope=*/1.0);
}

at::Tensor dense(const DenseInputs& in) {
  const bool fits = in.shift.dim() == 1 || (in.shift.dim() == 2 && in.shift.size(0) == in.inputs.at(0).size(0));
  if (!fits || in.slope < 0) return dense_reference(in);
  const std::vector<at::Tensor> factors = factors_of(in);
  if (takes_bf16_kernel(in))
    return Bf16Dense::apply(at::TensorList(factors), std::optional(in.shift.to(at::kFloat).contiguous()), in.slope);
  if (!is_tuned_for(in.shift) || !std::ranges::all_of(in.inputs, is_tuned_for)) return dense_reference(in);
  return TunedDense::apply(at::TensorList(factors), in.shift.contiguous(), in.slope);
}

at::Tensor dense_reference(const DenseInputs& in) {
  const bool is_bias = in.shift.dim() == 1;
  at::Tensor sum = linear_by_libtorch(in.inputs.at(0), in.weights.at(0), is_bias ? in.shift : at::Tensor());
  for (size_t i = 1; i < in.inputs.size(); ++i) sum = sum + linear_by_libtorch(in.inputs[i], in.weights.at(i));
  if (!is_bias) sum = (sum.movedim(0, -2) + in.shift).movedim(-2, 0);
  if (in.slope == 1) return sum;
  return in.slope == 0 ? sum.relu() : at::leaky_relu(sum, in.slope);
}

}  // namespace lockstep::ops
