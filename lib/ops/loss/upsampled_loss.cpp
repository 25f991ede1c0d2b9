#include "lib/ops/upsampled_loss.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include "lib/ops/gpu/gpu_support.h"
#include "lib/ops/loss/upsampled_loss_kernels.h"
#include "lib/ops/resize.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct LossAndGradient {
  at::Tensor loss;
  at::Tensor gradient;
};

// These take contiguous tensors, with logits and gradient as [N, h, w, K].

kernels::UpsampledLoss describe(const at::Tensor& logits, const at::Tensor& labels) {
  const auto extent = [](const at::Tensor& tensor, int axis) { return static_cast<int>(tensor.size(axis)); };
  return {extent(logits, 0),
          extent(logits, 3),
          extent(logits, 1),
          extent(logits, 2),
          extent(labels, 1),
          extent(labels, 2),
          logits.const_data_ptr<float>(),
          labels.const_data_ptr<uint8_t>()};
}

LossAndGradient on_cpu(const at::Tensor& logits, const at::Tensor& labels) {
  const kernels::UpsampledLoss problem = describe(logits, labels);
  const at::Tensor pairs = at::empty({problem.images, problem.rows, 2, problem.columns, problem.classes}, at::kFloat);
  const at::Tensor losses = at::empty({int64_t{problem.images} * problem.rows}, at::kDouble);
  at::parallel_for(0, losses.numel(), 1, [&](int64_t begin, int64_t end) {
    for (auto i = static_cast<int>(begin); i < end; ++i) {
      losses.data_ptr<double>()[i] = kernels::loss_below_row(problem, i / problem.rows, i % problem.rows,
                                                             pairs.data_ptr<float>() + i * pairs.stride(1));
    }
  });
  const at::Tensor gradient = pairs.select(2, 0).clone(at::MemoryFormat::Contiguous);
  gradient.slice(1, 1).add_(pairs.select(2, 1).slice(1, 0, -1));
  gradient.select(1, -1).add_(pairs.select(2, 1).select(1, -1));
  return {losses.sum().to(at::kFloat), gradient};
}

LossAndGradient on_gpu(const at::Tensor& logits, const at::Tensor& labels) {
  // Coarser logits are fewer and each covers more pixels, so each is divided among more threads.
  const int64_t parts = std::clamp<int64_t>(labels.size(1) / logits.size(1) / 4, 1, 16);
  const at::Tensor per_pixel = at::empty({2, labels.numel()}, logits.options());
  const at::Tensor gradients = at::empty({parts, logits.numel()}, logits.options());
  const kernels::GpuUpsampledLoss problem{describe(logits, labels), static_cast<int>(parts),
                                          per_pixel[0].data_ptr<float>(), per_pixel[1].data_ptr<float>(),
                                          gradients.data_ptr<float>()};
  run_on_gpu(logits.device(), problem);
  return {per_pixel[1].sum(), gradients.sum(0).view(logits.sizes())};
}

// The gradient is small and costs little extra, so the forward pass computes it along with the loss.
struct FusedLoss : torch::autograd::Function<FusedLoss> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& logits, const at::Tensor& labels) {
    const auto [loss, gradient] =
        (logits.is_cpu() ? on_cpu : on_gpu)(logits.permute({0, 2, 3, 1}).contiguous(), labels.contiguous());
    context->save_for_backward({gradient.permute({0, 3, 1, 2})});
    return loss;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return {context->get_saved_variables()[0] * grads[0], {}};
  }
};

bool gpu_kernel_agrees(at::Device device) {
  const at::AutoGradMode with_gradients(true);
  const at::Tensor logits =
      (at::arange(2 * 7 * 3 * 5, at::kDouble).square().sin() * 4).view({2, 7, 3, 5}).requires_grad_();
  const at::Tensor numbers = at::arange(2 * 41 * 37).div(3, "floor").remainder(8).view({2, 41, 37});
  const at::Tensor labels = numbers.masked_fill(numbers == 7, kIgnoredLabel).to(at::kByte);
  const at::Tensor expected = upsampled_cross_entropy_reference(logits, labels);
  const at::Tensor gradient = torch::autograd::grad({expected}, {logits})[0].permute({0, 2, 3, 1});
  const LossAndGradient found =
      on_gpu(logits.detach().permute({0, 2, 3, 1}).contiguous().to(device, at::kFloat), labels.to(device));
  const auto is_close = [](const at::Tensor& one, const at::Tensor& exact) {
    return at::allclose(one.cpu().to(at::kDouble), exact, 1e-4, 1e-3);
  };
  return is_close(found.loss, expected) && is_close(found.gradient, gradient);
}

bool has_kernel_for(const at::Tensor& logits) {
  if (!are_tuned_kernels_enabled() || logits.scalar_type() != at::kFloat || logits.numel() == 0) return false;
  if (logits.is_cpu()) return true;
  static const bool is_right =
      passes_its_trial("the upsampled loss", [&] { return gpu_kernel_agrees(logits.device()); });
  return is_right;
}

}  // namespace

at::Tensor upsampled_cross_entropy(const at::Tensor& logits, const at::Tensor& labels) {
  const bool fits = logits.dim() == 4 && labels.dim() == 3 && labels.size(0) == logits.size(0) && labels.numel() > 0;
  return fits && has_kernel_for(logits) ? FusedLoss::apply(logits, labels)
                                        : upsampled_cross_entropy_reference(logits, labels);
}

at::Tensor upsampled_cross_entropy_reference(const at::Tensor& logits, const at::Tensor& labels) {
  const at::Tensor large = resize_bilinear(logits, labels.sizes().slice(1));
  // On a GPU, the loss's own sum over pixels is not deterministic.
  return at::cross_entropy_loss(large, labels.to(at::kLong), /*weight=*/{}, at::Reduction::None, kIgnoredLabel).sum();
}

}  // namespace lockstep::ops
