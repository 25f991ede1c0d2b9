#include "lib/ops/dense.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include <algorithm>

#include "lib/core/bytes.h"
#include "lib/ops/gemm/dense_simd.h"
#include "lib/ops/gemm/product.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

at::Tensor as_rows(const at::Tensor& values) { return values.reshape({-1, values.size(-1)}); }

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
    at::parallel_for(0, shifts * blocks_each, 1, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t row = block % blocks_each * kRows;
        body(block, block / blocks_each, (block / blocks_each * rows_each + row) * columns,
             simd::Rows{std::min(kRows, rows_each - row), columns, columns});
      }
    });
  }

  int64_t columns;
  int64_t shifts;
  int64_t rows_each;
  int64_t blocks_each;
};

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
    const at::Tensor& shift = saved[factors];
    const at::Tensor& output = saved.back();
    const auto slope = static_cast<float>(context->saved_data["slope"].toDouble());

    const at::Tensor grad_output = grads[0].contiguous();
    const at::Tensor passed = output.defined() ? at::empty_like(output) : grad_output;
    const Blocks blocks(grad_output, shift);
    const at::Tensor sums = at::zeros({blocks.shifts, blocks.blocks_each, blocks.columns}, shift.options());
    blocks.for_each([&](int64_t block, int64_t /*sample*/, int64_t start, const simd::Rows& rows) {
      simd::pass_gradient(rows, floats(output, start), slope, floats(grad_output, start), floats(passed, start),
                          floats(sums, block * rows.columns));
    });

    variable_list results(saved.size());
    results[factors] = sums.sum(1).view_as(shift);
    for (size_t i = 0; i < factors; i += 2) {
      if (context->needs_input_grad(i + 1)) results[i + 1] = product(as_rows(passed).t(), as_rows(saved[i]));
      if (context->needs_input_grad(i)) results[i] = product(as_rows(passed), saved[i + 1]).view(saved[i].sizes());
    }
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
    if (context->needs_input_grad(1)) results[1] = product(rows.t(), as_rows(saved[0]));
    if (context->needs_input_grad(0)) results[0] = product(rows, saved[1]).view(saved[0].sizes());
    return results;
  }
};

}  // namespace

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  if (!is_tuned_for(input) || !is_tuned_for(weight)) return at::linear(input, weight, bias);
  return bias.defined() ? dense({{input}, {weight}, bias}) : TunedLinear::apply(input, weight);
}

at::Tensor dense(const DenseInputs& in) {
  const bool fits = in.shift.dim() == 1 || (in.shift.dim() == 2 && in.shift.size(0) == in.inputs.at(0).size(0));
  if (!fits || in.slope < 0 || !is_tuned_for(in.shift) || !std::ranges::all_of(in.inputs, is_tuned_for))
    return dense_reference(in);
  std::vector<at::Tensor> factors;
  for (size_t i = 0; i < in.inputs.size(); ++i) factors.insert(factors.end(), {in.inputs[i], in.weights.at(i)});
  return TunedDense::apply(at::TensorList(factors), in.shift.contiguous(), in.slope);
}

at::Tensor dense_reference(const DenseInputs& in) {
  const bool is_bias = in.shift.dim() == 1;
  at::Tensor sum = at::linear(in.inputs.at(0), in.weights.at(0), is_bias ? in.shift : at::Tensor());
  for (size_t i = 1; i < in.inputs.size(); ++i) sum = sum + at::linear(in.inputs[i], in.weights.at(i));
  if (!is_bias) sum = (sum.movedim(0, -2) + in.shift).movedim(-2, 0);
  if (in.slope == 1) return sum;
  return in.slope == 0 ? sum.relu() : at::leaky_relu(sum, in.slope);
}

}  // namespace lockstep::ops
