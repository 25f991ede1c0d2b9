#include "lib/ops/row_norm.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include "lib/core/bytes.h"
#include "lib/ops/ragged/rows_simd.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Samples per block. Weight and bias gradients are summed by block, so they do not depend on the number of threads.
constexpr int64_t kBlock = 64;

template <class Body>
void for_each_block(const at::Tensor& input, const Body& body) {
  const int64_t count = input.size(0);
  const int64_t each = input.numel() / count;
  at::parallel_for(0, divide_up(count, kBlock), 4, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block * kBlock;
      body(block, first * each, simd::NormExtent{std::min(kBlock, count - first), each, input.size(-1)});
    }
  });
}

struct TunedRowNorm : torch::autograd::Function<TunedRowNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& residual, bool relu) {
    at::Tensor output = at::empty_like(input);
    const at::Tensor moments = at::empty({input.size(0), 2}, input.options());
    for_each_block(input, [&](int64_t block, int64_t start, const simd::NormExtent& extent) {
      simd::normalise_rows(extent, {floats(input, start), floats(weight), floats(moments, 2 * kBlock * block)},
                           floats(bias), residual ? floats(*residual, start) : nullptr, relu, floats(output, start));
    });
    context->save_for_backward({input, weight, moments, relu ? output : at::Tensor()});
    context->saved_data["residual"] = residual.has_value();
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& output = saved[3];
    const bool has_residual = context->saved_data["residual"].toBool();
    const at::Tensor grad = grads[0].contiguous();
    const at::Tensor grad_input = at::empty_like(input);
    const at::Tensor passed = has_residual && output.defined() ? at::empty_like(input) : at::Tensor();
    const at::Tensor sums = at::zeros({divide_up(input.size(0), kBlock), 2, input.size(-1)}, input.options());
    for_each_block(input, [&](int64_t block, int64_t start, const simd::NormExtent& extent) {
      simd::normalise_rows_backward(extent,
                                    {floats(input, start), floats(saved[1]), floats(saved[2], 2 * kBlock * block)},
                                    {floats(output, start), floats(grad, start), floats(grad_input, start),
                                     floats(passed, start), floats(sums, block * 2 * extent.channels)});
    });
    const at::Tensor totals = sums.sum(0);
    return {grad_input, totals[0], totals[1], has_residual && !passed.defined() ? grad : passed, {}};
  }
};

}  // namespace

at::Tensor row_norm(const RowNormInputs& in) {
  if (!is_tuned_for(in.input) || in.input.size(-1) % 16 != 0) return row_norm_reference(in);
  return TunedRowNorm::apply(in.input.contiguous(), in.weight, in.bias,
                             in.residual.defined() ? std::optional(in.residual.contiguous()) : std::nullopt, in.relu);
}

at::Tensor row_norm_reference(const RowNormInputs& in) {
  const at::Tensor input = in.input.to(in.weight.scalar_type());
  at::Tensor output = input.dim() == 2 ? at::layer_norm(input, input.size(1), in.weight, in.bias)
                                       : at::addcmul(in.bias, at::layer_norm(input, input.sizes().slice(1)), in.weight);
  if (in.residual.defined()) output = output + in.residual;
  return in.relu ? output.relu() : output;
}

}  // namespace lockstep::ops
