#include "lib/ops/scan/scan_simd.h"
#include "lib/ops/scan/sequences.h"
#include "lib/ops/selective_scan.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using kernels::CausalConvolution;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

void solve(const CausalConvolution& problem, at::Device device) {
  if (!device.is_cpu()) return run_on_gpu(device, problem);
  constexpr int64_t kValuesWorthAThread = 1 << 12;
  const int pieces = problem.pieces();
  for_each_in_parallel(
      int64_t{problem.samples} * pieces,
      threads_for(int64_t{problem.samples} * problem.length * problem.channels, kValuesWorthAThread),
      [&](int64_t i) { simd::convolve_causally(problem, static_cast<int>(i / pieces), static_cast<int>(i % pieces)); });
}

struct TunedCausalConvolution : torch::autograd::Function<TunedCausalConvolution> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weights,
                            const TokenOrder& order) {
    context->save_for_backward({input, weights});
    keep_for_backward(*context, std::make_shared<TokenOrder>(order));
    const at::Tensor values = in_float32(input);
    const at::Tensor output = at::empty_like(values);
    solve({sequences_of(input, order), floats(values), floats(weights), nullptr, floats(output), nullptr},
          input.device());
    return output.to(input.scalar_type());
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor values = in_float32(saved[0]);
    const at::Tensor gradient = in_float32(grads[0]);
    const at::Tensor of_input = at::empty_like(values);
    const at::Tensor of_weights = at::empty(
        {values.size(0) * divide_up(values.size(1), CausalConvolution::kPiece), saved[1].size(0), saved[1].size(1)},
        values.options());
    solve({sequences_of(values, *kept_for_backward<TokenOrder>(*context)), floats(values), floats(saved[1]),
           floats(gradient), floats(of_input), floats(of_weights)},
          values.device());
    return {of_input.to(saved[0].scalar_type()), of_weights.sum(0), {}};
  }
};

at::Tensor by_kernel(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                     const TokenOrder& order) {
  return TunedCausalConvolution::apply(input, at::cat({weight.flatten(1).t(), bias.unsqueeze(0)}).contiguous(), order);
}

bool has_kernel_for(const at::Tensor& input, const at::Tensor& weight) {
  if (weight.scalar_type() != at::kFloat) return false;
  if (!has_gpu_type(input)) return has_tuned_type(input);
  static const bool is_right = passes_its_trial("the causal convolution", [&] {
    const auto with = [](auto convolve) {
      return [=](const variable_list& in) { return convolve(in[0], in[1], in[2], TokenOrder{.runs = 5}); };
    };
    return agrees_in_both_passes(with(by_kernel), with(causal_convolution_reference),
                                 {trial_values({2, 70, 19}, 1), trial_values({19, 1, 4}, 2), trial_values({19}, 3)},
                                 input.device());
  });
  return is_right;
}

}  // namespace

at::Tensor causal_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                              const TokenOrder& order) {
  TORCH_CHECK(weight.sizes().equals({input.size(-1), 1, CausalConvolution::kTaps}), "the weight of shape ",
              weight.sizes(), " does not fit a causal convolution of ", input.sizes());
  return (has_kernel_for(input, weight) ? by_kernel : causal_convolution_reference)(input, weight, bias, order);
}

at::Tensor causal_convolution_reference(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                                        const TokenOrder& order) {
  const int64_t taps = weight.size(2);
  const at::Tensor padded = at::constant_pad_nd(in_order(input, order), {0, 0, taps - 1, 0});
  at::Tensor sum = bias;
  for (int64_t k = 0; k < taps; ++k) sum = sum + padded.narrow(1, k, input.size(1)) * weight.flatten(1).select(1, k);
  return in_stored_order(at::silu(sum), order).to(input.scalar_type());
}

}  // namespace lockstep::ops
