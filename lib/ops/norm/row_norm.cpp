#include "lib/ops/row_norm.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/core/bytes.h"
#include "lib/ops/bf16/float_window.h"
#include "lib/ops/ragged/rows_simd.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Divides the samples into blocks. The gradients of the weight and the bias are summed by block, so they do not depend
/// on the number of threads.
struct Blocks {
  static constexpr int64_t kMostSamples = 64;
  static constexpr int64_t kMostValues = 8 << 10;

  explicit Blocks(const at::Tensor& input)
      : samples(input.size(0)),
        each(input.numel() / samples),
        channels(input.size(-1)),
        length(std::clamp<int64_t>(kMostValues / each, 1, kMostSamples)),
        count(divide_up(samples, length)) {}

  /// Calls body(first block, end block) on each thread.
  template <class Body>
  void for_each_share(const Body& body) const {
    constexpr int64_t kValuesWorthAThread = 1 << 13;
    ops::for_each_share(count, threads_for(samples * each, kValuesWorthAThread),
                        [&](int64_t /*share*/, int64_t begin, int64_t end) { body(begin, end); });
  }

  int64_t start(int64_t block) const { return block * length * each; }
  simd::NormExtent extent(int64_t block) const { return {std::min(length, samples - block * length), each, channels}; }
  int64_t values(int64_t block) const { return extent(block).count * each; }

  int64_t samples;
  int64_t each;
  int64_t channels;
  int64_t length;  ///< The number of samples in a block.
  int64_t count;
};

/// The input may be bfloat16. All other tensors are float32.
struct TunedRowNorm : torch::autograd::Function<TunedRowNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& residual, bool relu,
                            double epsilon) {
    at::Tensor output = at::empty_like(input, at::kFloat);
    const at::Tensor moments = at::empty({input.size(0), 2}, at::kFloat);
    const Blocks blocks(input);
    blocks.for_each_share([&](int64_t begin, int64_t end) {
      bf16::FloatWindow values(input);
      for (int64_t block = begin; block < end; ++block) {
        const int64_t start = blocks.start(block);
        simd::normalise_rows(blocks.extent(block),
                             {values.read(start, blocks.values(block)), floats(weight),
                              floats(moments, 2 * blocks.length * block), static_cast<float>(epsilon)},
                             floats(bias), residual ? floats(*residual, start) : nullptr, relu, floats(output, start));
      }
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
    const bool is_spare = may_be_overwritten(grads[0]);
    const at::Tensor grad = grads[0].contiguous();
    const at::Tensor grad_input = at::empty_like(input);
    at::Tensor passed;
    if (has_residual && output.defined()) passed = is_spare ? grad : at::empty_like(output);
    const Blocks blocks(input);
    const at::Tensor sums = at::zeros({blocks.count, 2, blocks.channels}, at::kFloat);
    blocks.for_each_share([&](int64_t begin, int64_t end) {
      bf16::FloatWindow values(input);
      bf16::FloatWindow of_input(grad_input);
      for (int64_t block = begin; block < end; ++block) {
        const int64_t start = blocks.start(block);
        simd::normalise_rows_backward(
            blocks.extent(block),
            {values.read(start, blocks.values(block)), floats(saved[1]), floats(saved[2], 2 * blocks.length * block)},
            {floats(output, start), floats(grad, start), of_input.prepare(start, blocks.values(block)),
             floats(passed, start), floats(sums, block * 2 * blocks.channels)});
        of_input.commit();
      }
    });
    const at::Tensor totals = sums.sum(0);
    return {grad_input, totals[0], totals[1], has_residual && !passed.defined() ? grad : passed, {}, {}};
  }
};

}  // namespace

at::Tensor row_norm(const RowNormInputs& in) {
  if (!has_tuned_type(in.input) || in.weight.scalar_type() != at::kFloat) return row_norm_reference(in);
  return TunedRowNorm::apply(
      in.input.contiguous(), in.weight, in.bias,
      in.residual.defined() ? std::optional(in.residual.to(at::kFloat).contiguous()) : std::nullopt, in.relu,
      in.epsilon);
}

at::Tensor row_norm_reference(const RowNormInputs& in) {
  const at::Tensor input = in.input.to(in.weight.scalar_type());
  at::Tensor output =
      input.dim() == 2
          ? at::layer_norm(input, input.size(1), in.weight, in.bias, in.epsilon)
          : at::addcmul(in.bias, at::layer_norm(input, input.sizes().slice(1), {}, {}, in.epsilon), in.weight);
  if (in.residual.defined()) output = output + in.residual;
  return in.relu ? output.relu() : output;
}

}  // namespace lockstep::ops
