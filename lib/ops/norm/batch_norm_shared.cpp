// Batch norm over several ranks from ATen's operations, for every device and number type.

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/batch_norm.h"
#include "lib/ops/support/autograd_support.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

int64_t rows_of(const at::Tensor& input) { return input.numel() / input.size(1); }

/// Returns float64 [2 * C + 1]: the per-channel sums of the values and of their squares, then the count.
at::Tensor local_sums(const at::Tensor& input, const at::Tensor& weight, const NormPeers& peers) {
  const at::TensorOptions options = weight.options().dtype(at::kDouble);
  if (!peers.contributes || input.numel() == 0) return at::zeros({2 * input.size(1) + 1}, options);
  // Running statistics are given only so that a bf16 input has its moments in float32.
  const at::Tensor unused = at::empty({2, weight.numel()}, weight.options());
  const auto [mean, variance] = at::batch_norm_update_stats(input, unused[0], unused[1], /*momentum=*/0);
  const at::Tensor wide = mean.to(at::kDouble);
  return at::cat({wide, at::addcmul(variance, wide, wide), at::ones({1}, options)}).mul_(rows_of(input));
}

/// (input - mean) / sqrt(variance + epsilon) * weight + bias, in one pass.
at::Tensor normalise(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                     const at::Tensor& moments, double epsilon) {
  if (input.numel() == 0) return at::empty_like(input);
  return std::get<0>(
      at::native_batch_norm(input, weight, bias, moments[0], moments[1], /*training=*/false, /*momentum=*/0, epsilon));
}

struct SharedBatchNorm : torch::autograd::Function<SharedBatchNorm> {
  /// `moments` is [2, C], with the biased variance; `rows` is [1].
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const at::Tensor& moments, const at::Tensor& rows, double epsilon,
                            const std::shared_ptr<const NormPeers>& peers) {
    context->save_for_backward({input, weight, moments, rows});
    context->saved_data["epsilon"] = epsilon;
    keep_for_backward(*context, peers);
    return normalise(input, weight, bias, moments, epsilon);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& weight = saved[1];
    const at::Tensor& moments = saved[2];
    const double epsilon = context->saved_data["epsilon"].toDouble();
    const auto& peers = *kept_for_backward<NormPeers>(*context);
    if (!peers.contributes || input.numel() == 0) {
      peers.sum(at::zeros({2, weight.numel()}, weight.options()));
      return {at::zeros_like(input), at::zeros_like(weight), at::zeros_like(weight), {}, {}, {}, {}};
    }

    const at::Tensor grad = grads[0].contiguous(input.suggest_memory_format());
    const at::Tensor inverse_deviation = (moments[1] + epsilon).rsqrt_();
    const auto [unused, grad_weight, grad_bias] = at::native_batch_norm_backward(
        grad, input, weight, {}, {}, moments[0], inverse_deviation, /*train=*/true, epsilon, {false, true, true});
    const at::Tensor totals = at::stack({grad_weight, grad_bias});
    peers.sum(totals);

    // grad_input = (grad - mean of grad - normalised input * mean of their product) * weight / deviation
    const at::Tensor scale = weight * inverse_deviation;
    totals.mul_(scale).div_(saved[3]).neg_();
    std::vector<int64_t> by_channel(input.dim() - 1, 1);
    by_channel[0] = -1;
    const at::Tensor grad_input =
        normalise(input, totals[0], totals[1], moments, epsilon).addcmul_(grad, scale.view(by_channel));
    return {grad_input, grad_weight, grad_bias, {}, {}, {}, {}};
  }
};

}  // namespace

BatchNormResult batch_norm_among_peers(const BatchNormInputs& in) {
  const int64_t channels = in.input.size(1);
  const at::Tensor sums = local_sums(in.input.detach(), in.weight, *in.peers);
  in.peers->sum(sums);
  // With fewer than two values on all ranks there is no variance, and nothing to learn from.
  const at::Tensor rows = sums.slice(0, 2 * channels).clamp_min(1);
  const at::Tensor exact = sums.slice(0, 0, 2 * channels).view({2, channels}) / rows;
  exact[1].addcmul_(exact[0], exact[0], -1).clamp_min_(0);
  const at::Tensor moments = exact.to(in.weight.scalar_type());
  const at::Tensor statistics = moments.clone();
  statistics[1].mul_(rows / (rows - 1).clamp_min_(1));
  return {SharedBatchNorm::apply(in.input, in.weight, in.bias, moments, rows, in.epsilon, in.peers), statistics};
}

}  // namespace lockstep::ops
