#include "lib/ops/pool/gpu_pooling.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/gpu/gpu_tensors.h"
#include "lib/ops/pool/gpu_pooling_kernels.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using kernels::PoolingShape;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

PoolingShape describe(const at::Tensor& input, const PoolingWindow& window) {
  const auto extent = [&](int axis) { return static_cast<int>(input.size(axis)); };
  const auto size = static_cast<int>(window.size);
  const auto stride = static_cast<int>(window.stride);
  const auto padding = static_cast<int>(window.padding);
  const auto pooled = [&](int axis) { return (extent(axis) + 2 * padding - size) / stride + 1; };
  return {number_type(input), extent(0), extent(1), extent(2), extent(3), pooled(2), pooled(3), size, stride, padding};
}

struct GpuPooling : torch::autograd::Function<GpuPooling> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const PoolingShape& shape) {
    at::Tensor output = empty_channels_innermost(
        {shape.images, shape.channels, shape.pooled_height, shape.pooled_width}, input.options());
    const at::Tensor winners = at::empty({output.numel()}, input.options().dtype(at::kByte));
    run_on_gpu(input.device(),
               kernels::GpuMaxPool{shape, input.data_ptr(), output.data_ptr(), address_of<uint8_t>(winners)});
    context->save_for_backward({winners});
    keep_for_backward(*context, std::make_shared<PoolingShape>(shape));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const PoolingShape& shape = *kept_for_backward<PoolingShape>(*context);
    const at::Tensor gradient = for_wide_loads(grads[0]);
    const at::Tensor winners = context->get_saved_variables()[0];
    const at::Tensor result =
        empty_channels_innermost({shape.images, shape.channels, shape.height, shape.width}, gradient.options());
    run_on_gpu(result.device(), kernels::GpuMaxPoolGradient{shape, gradient.data_ptr(), address_of<uint8_t>(winners),
                                                            result.data_ptr()});
    return {result, {}};
  }
};

bool kernels_agree(at::Device device, at::ScalarType type, int64_t channels) {
  const at::AutoGradMode with_gradients(true);
  const at::Tensor values = trial_values({2, channels, 9, 8}, 0);
  const at::Tensor on_gpu = values.to(type).to(device).requires_grad_();
  const at::Tensor exact = at::max_pool2d(values.requires_grad_(), /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);
  const at::Tensor found = max_pool_on_gpu(on_gpu, {.size = 3, .stride = 2, .padding = 1});
  const at::Tensor gradient = trial_values(exact.sizes(), 1);
  return is_within(0, found.detach(), exact.detach()) &&
         is_within(0, torch::autograd::grad({found}, {on_gpu}, {gradient.to(type).to(device)})[0],
                   torch::autograd::grad({exact}, {values}, {gradient})[0]);
}

}  // namespace

bool has_gpu_max_pool_for(const at::Tensor& input) {
  if (!has_gpu_type(input)) return false;
  // The kernels count in 32 bits. Padding can add one to the height and the width of the output.
  const int64_t packs =
      input.size(1) / kernels::channels_per_thread(number_type(input), static_cast<int>(input.size(1)));
  if (input.size(0) * packs * (input.size(2) + 1) * (input.size(3) + 1) > INT32_MAX) return false;
  static const bool is_right = passes_its_trial("max pooling", [device = input.device()] {
    return kernels_agree(device, at::kFloat, 5) && kernels_agree(device, at::kBFloat16, 24) &&
           kernels_agree(device, at::kHalf, 8);
  });
  return is_right;
}

at::Tensor max_pool_on_gpu(const at::Tensor& input, const PoolingWindow& window) {
  return GpuPooling::apply(for_wide_loads(input), describe(input, window));
}

}  // namespace lockstep::ops
