#include "lib/ops/pooling.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/pool/gpu_pooling.h"
#include "lib/ops/pool/pooling_simd.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t kValuesWorthAThread = 1 << 12;

enum class Kind { maximum, average };

simd::Pooling describe(const PoolingWindow& window, const at::Tensor& input, const at::Tensor& output,
                       const at::Tensor& winners) {
  return {window.size,    window.stride,    window.padding,    input.size(1),
          input.size(2),  input.size(3),    output.size(2),    output.size(3),
          is_bf16(input), input.data_ptr(), output.data_ptr(), values_of<uint8_t>(winners)};
}

struct TunedPooling : torch::autograd::Function<TunedPooling> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const PoolingWindow& window, Kind kind) {
    std::vector<int64_t> sizes = input.sizes().vec();
    for (const size_t axis : {2, 3}) sizes[axis] = (sizes[axis] + 2 * window.padding - window.size) / window.stride + 1;
    at::Tensor output = empty_channels_innermost(sizes, input.options());
    const at::Tensor winners = kind == Kind::maximum ? at::empty({output.numel()}, at::kByte) : at::Tensor();
    const simd::Pooling pooling = describe(window, input, output, winners);
    for_each_in_parallel(sizes[0] * sizes[2], threads_for(input.numel(), kValuesWorthAThread),
                         [&](int64_t line) { simd::pool_line(pooling, line); });
    context->save_for_backward({winners});
    context->saved_data["sizes"] = input.sizes();
    keep_for_backward(*context, std::make_shared<PoolingWindow>(window));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const at::Tensor grad_output = channels_innermost(grads[0]);
    const at::Tensor grad_input =
        empty_channels_innermost(context->saved_data["sizes"].toIntVector(), grad_output.options());
    const at::Tensor winners = context->get_saved_variables()[0];
    const simd::Pooling pooling =
        describe(*kept_for_backward<PoolingWindow>(*context), grad_input, grad_output, winners);
    for_each_in_parallel(grad_input.size(0) * grad_input.size(2), threads_for(grad_input.numel(), kValuesWorthAThread),
                         [&](int64_t line) { simd::pool_line_backward(pooling, line); });
    return {grad_input, {}, {}};
  }
};

/// Invalid windows are left to the reference implementation, which reports them.
bool suits_kernels(const at::Tensor& input, const PoolingWindow& window) {
  constexpr int64_t kWidest = 16;  // A position in the window must fit in a byte.
  const auto [size, stride, padding] = window;
  return input.dim() == 4 && size >= 1 && size <= kWidest && stride >= 1 && padding >= 0 && 2 * padding <= size &&
         std::min(input.size(2), input.size(3)) + 2 * padding >= size;
}

bool has_tuned_kernel(const at::Tensor& input, const PoolingWindow& window) {
  return has_tuned_type(input) && suits_kernels(input, window);
}

}  // namespace

at::Tensor max_pool(const at::Tensor& input, const PoolingWindow& window) {
  if (suits_kernels(input, window) && has_gpu_max_pool_for(input)) return max_pool_on_gpu(input, window);
  if (!has_tuned_kernel(input, window)) return at::max_pool2d(input, window.size, window.stride, window.padding);
  return TunedPooling::apply(channels_innermost(input), window, Kind::maximum);
}

at::Tensor average_pool(const at::Tensor& input, const PoolingWindow& window) {
  if (!has_tuned_kernel(input, window)) return at::avg_pool2d(input, window.size, window.stride, window.padding);
  return TunedPooling::apply(channels_innermost(input), window, Kind::average);
}

}  // namespace lockstep::ops
