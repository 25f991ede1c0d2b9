#pragma once

// What the causal convolution and the scan share.

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/gpu/gpu_tensors.h"
#include "lib/ops/scan/scan_kernels.h"

namespace lockstep::ops {

/// `values` is [N, L, E].
inline kernels::Sequences sequences_of(const at::Tensor& values, const kernels::TokenOrder& order) {
  TORCH_CHECK(values.dim() == 3 && values.size(1) < INT32_MAX / 2 && order.runs > 0 && values.size(1) % order.runs == 0,
              "cannot cut sequences of the shape ", values.sizes(), " into ", order.runs, " runs");
  return {static_cast<int>(values.size(0)), static_cast<int>(values.size(1)), static_cast<int>(values.size(2)), order};
}

/// The kernels take contiguous float32. Autograd keeps the 16-bit original, which is half the size.
inline at::Tensor in_float32(const at::Tensor& values) { return values.to(at::kFloat).contiguous(); }

/// For the reference implementations: copies [N, L, ...] into the order of a direction.
inline at::Tensor in_order(const at::Tensor& values, const kernels::TokenOrder& order) {
  const at::Tensor interleaved = values.unflatten(1, {order.runs, -1}).transpose(1, 2).flatten(1, 2);
  return order.is_reversed ? interleaved.flip(1) : interleaved;
}

/// Undoes in_order().
inline at::Tensor in_stored_order(const at::Tensor& values, const kernels::TokenOrder& order) {
  return (order.is_reversed ? values.flip(1) : values).unflatten(1, {-1, order.runs}).transpose(1, 2).flatten(1, 2);
}

/// For a GPU kernel's trial: whether `tuned` on the GPU gives the output and the gradients of `reference` in float64.
template <class Tuned, class Reference>
bool agrees_in_both_passes(const Tuned& tuned, const Reference& reference, const std::vector<at::Tensor>& inputs,
                           at::Device device) {
  const at::AutoGradMode with_gradients(true);
  const auto run = [&](const auto& operation, const at::TensorOptions& options) {
    std::vector<at::Tensor> leaves;
    leaves.reserve(inputs.size());
    for (const at::Tensor& input : inputs) leaves.push_back(input.to(options).detach().requires_grad_());
    const at::Tensor output = operation(leaves);
    std::vector<at::Tensor> results =
        torch::autograd::grad({output}, leaves, {trial_values(output.sizes(), 9).to(options)});
    results.push_back(output.detach());
    return results;
  };
  return std::ranges::equal(
      run(tuned, at::device(device).dtype(at::kFloat)), run(reference, at::dtype(at::kDouble)),
      [](const at::Tensor& found, const at::Tensor& exact) { return is_within(1e-4, found, exact); });
}

}  // namespace lockstep::ops
