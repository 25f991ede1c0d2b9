#include "lib/ops/grouping.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include "lib/ops/bf16/float_window.h"
#include "lib/ops/gpu/gpu_support.h"
#include "lib/ops/points/grouping_simd.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t kGroupsWorthAThread = 16;

// These take contiguous float32 tensors. With `may_be_bf16`, those that have a row for each member are bfloat16.

at::Tensor gather(const GroupInputs& in) {
  const kernels::Grouping shape{in.values.size(0), in.values.size(1), in.indices.size(1), in.indices.size(2),
                                in.values.size(2)};
  const at::Tensor output = at::empty({shape.clouds, shape.groups, shape.members, shape.channels},
                                      in.values.options().dtype(in.may_be_bf16 ? at::kBFloat16 : at::kFloat));
  const kernels::Gather problem{shape,
                                floats(in.values),
                                in.indices.const_data_ptr<int64_t>(),
                                floats(in.per_group),
                                in.may_be_bf16 ? nullptr : floats(in.per_member),
                                in.may_be_bf16 ? nullptr : floats(output)};
  if (in.may_be_bf16) {
    at::parallel_for(0, shape.clouds * shape.groups, kGroupsWorthAThread, [&](int64_t begin, int64_t end) {
      simd::gather(problem, values_of<simd::Bf16>(in.per_member), values_of<simd::Bf16>(output), begin, end);
    });
  } else if (output.is_cpu()) {
    at::parallel_for(0, shape.clouds * shape.groups, kGroupsWorthAThread,
                     [&](int64_t begin, int64_t end) { simd::gather(problem, begin, end); });
  } else {
    run_on_gpu(output.device(), problem);
  }
  return output;
}

at::Tensor scatter(const at::Tensor& gradients, const at::Tensor& indices, int64_t points) {
  const kernels::Grouping shape{indices.size(0), points, indices.size(1), indices.size(2), gradients.size(3)};
  const at::Tensor sums = at::empty({shape.clouds, points, shape.channels}, gradients.options().dtype(at::kFloat));
  if (sums.is_cpu()) {
    at::parallel_for(0, shape.clouds * points, kGroupsWorthAThread, [&](int64_t begin, int64_t end) {
      with_type_of(gradients, [&]<class T>() {
        simd::scatter(shape, values_of<T>(gradients), indices.const_data_ptr<int64_t>(), begin, end, floats(sums));
      });
    });
  } else {
    const auto [sorted, order] = indices.flatten(1).sort(/*stable=*/true, /*dim=*/1, /*descending=*/false);
    run_on_gpu(sums.device(), kernels::GpuScatter{shape, floats(gradients), sorted.const_data_ptr<int64_t>(),
                                                  order.const_data_ptr<int64_t>(), floats(sums)});
  }
  return sums;
}

struct TunedGroup : torch::autograd::Function<TunedGroup> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& values, const at::Tensor& indices,
                            const std::optional<at::Tensor>& per_group, const std::optional<at::Tensor>& per_member,
                            bool in_bf16) {
    context->save_for_backward({indices});
    context->saved_data["points"] = values.size(1);
    context->saved_data["per_group"] = per_group && per_group->requires_grad();
    context->saved_data["per_member"] = per_member && per_member->requires_grad();
    return gather({values, indices, per_group.value_or(at::Tensor()), per_member.value_or(at::Tensor()), in_bf16});
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& kept = context->saved_data;
    variable_list results(5);
    if (context->needs_input_grad(0))
      results[0] = scatter(grads[0].contiguous(), context->get_saved_variables()[0], kept["points"].toInt());
    if (kept["per_group"].toBool()) results[2] = grads[0].sum(2);
    if (kept["per_member"].toBool()) results[3] = grads[0];
    return results;
  }
};

bool gpu_kernels_agree(at::Device device) {
  // Small whole numbers, whose sums are exact in any order.
  const auto numbers = [](at::IntArrayRef sizes) {
    return (at::arange(c10::multiply_integers(sizes)).square().remainder(23)).view(sizes).to(at::kFloat);
  };
  const GroupInputs in{numbers({2, 29, 5}), numbers({2, 37, 3}).to(at::kLong), numbers({2, 37, 5}),
                       numbers({2, 37, 3, 5})};
  const at::Tensor indices = in.indices.to(device);
  const at::Tensor per_member = in.per_member.to(device);
  const at::Tensor sums = at::zeros_like(in.values).scatter_add_(1, in.indices.view({2, -1, 1}).expand({-1, -1, 5}),
                                                                 in.per_member.flatten(1, 2));
  return gather({in.values.to(device), indices, in.per_group.to(device), per_member})
             .cpu()
             .equal(group_reference(in)) &&
         scatter(per_member, indices, 29).cpu().equal(sums);
}

bool has_kernel_for(const at::Tensor& values) {
  if (!are_tuned_kernels_enabled() || values.scalar_type() == at::kDouble) return false;
  if (values.is_cpu()) return true;
  static const bool is_right = passes_its_trial("grouping", [&] { return gpu_kernels_agree(values.device()); });
  return is_right;
}

void check_shapes(const GroupInputs& in) {
  const auto is_absent_or = [](const at::Tensor& addend, at::IntArrayRef sizes) {
    return !addend.defined() || addend.sizes() == sizes;
  };
  if (in.values.dim() != 3 || in.indices.dim() != 3 || in.indices.numel() == 0 ||
      in.values.size(0) != in.indices.size(0) ||
      !is_absent_or(in.per_group, {in.indices.size(0), in.indices.size(1), in.values.size(2)}) ||
      !is_absent_or(in.per_member, {in.indices.size(0), in.indices.size(1), in.indices.size(2), in.values.size(2)})) {
    fail(
        "cannot group values {} by indices {}: expected [B, N, C] and [B, G, K], with per_group [B, G, C] and "
        "per_member [B, G, K, C] if given",
        c10::str(in.values.sizes()), c10::str(in.indices.sizes()));
  }
}

bool has_bf16_result(const GroupInputs& in) {
  return in.may_be_bf16 && in.values.is_cpu() && is_bf16(in.values) &&
         (!in.per_member.defined() || is_bf16(in.per_member));
}

/// The logits and the values may each be float32 or bfloat16. The output is float32, because the backward pass
/// subtracts it from the values.
struct TunedSoftmaxPool : torch::autograd::Function<TunedSoftmaxPool> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& logits, const at::Tensor& values) {
    const auto members = static_cast<size_t>(values.size(2));
    const auto channels = static_cast<size_t>(values.size(3));
    const int64_t each = values.size(2) * values.size(3);
    const at::Tensor weights = at::empty_like(logits);
    const at::Tensor output = at::empty({values.size(0), values.size(1), values.size(3)}, at::kFloat);
    at::parallel_for(0, values.numel() / each, kGroupsWorthAThread, [&](int64_t begin, int64_t end) {
      bf16::FloatWindow logit_window(logits);
      bf16::FloatWindow value_window(values);
      bf16::FloatWindow weight_window(weights);
      for (int64_t group = begin; group < end; ++group) {
        simd::softmax_pool({members, channels, value_window.read(group * each, each),
                            weight_window.prepare(group * each, each), floats(output) + group * channels},
                           logit_window.read(group * each, each));
        weight_window.commit();
      }
    });
    context->save_for_backward({values, weights, output});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto members = static_cast<size_t>(saved[0].size(2));
    const auto channels = static_cast<size_t>(saved[0].size(3));
    const int64_t each = saved[0].size(2) * saved[0].size(3);
    const at::Tensor grad_output = grads[0].contiguous();
    variable_list results{at::empty_like(saved[1]), at::empty_like(saved[0])};
    at::parallel_for(0, saved[0].numel() / each, kGroupsWorthAThread, [&](int64_t begin, int64_t end) {
      bf16::FloatWindow values(saved[0]);
      bf16::FloatWindow weights(saved[1]);
      bf16::FloatWindow of_logits(results[0]);
      bf16::FloatWindow of_values(results[1]);
      for (int64_t group = begin; group < end; ++group) {
        simd::softmax_pool_gradients({members, channels, values.read(group * each, each),
                                      weights.read(group * each, each), floats(saved[2]) + group * channels},
                                     floats(grad_output) + group * channels, of_logits.prepare(group * each, each),
                                     of_values.prepare(group * each, each));
        of_logits.commit();
        of_values.commit();
      }
    });
    return results;
  }
};

}  // namespace

at::Tensor group(const GroupInputs& in) {
  check_shapes(in);
  if (!has_kernel_for(in.values)) return group_reference(in);
  const bool in_bf16 = has_bf16_result(in);
  const auto ready = [](const at::Tensor& values, at::ScalarType type = at::kFloat) {
    return values.defined() ? std::optional(values.to(type).contiguous()) : std::nullopt;
  };
  return TunedGroup::apply(ready(in.values).value(), in.indices.contiguous(), ready(in.per_group),
                           ready(in.per_member, in_bf16 ? at::kBFloat16 : at::kFloat), in_bf16);
}

at::Tensor group_reference(const GroupInputs& in) {
  const at::Tensor values = in.values.to(at::promote_types(in.values.scalar_type(), at::kFloat));
  at::Tensor output = values.gather(1, in.indices.flatten(1).unsqueeze(2).expand({-1, -1, values.size(2)}))
                          .unflatten(1, in.indices.sizes().slice(1));
  if (in.per_group.defined()) output = output + in.per_group.unsqueeze(2);
  if (in.per_member.defined()) output = output + in.per_member;
  return has_bf16_result(in) ? output.to(at::kBFloat16) : output;
}

at::Tensor softmax_pool(const at::Tensor& logits, const at::Tensor& values) {
  const bool fits = logits.dim() == 4 && logits.sizes() == values.sizes();
  return fits && has_tuned_type(logits) && has_tuned_type(values)
             ? TunedSoftmaxPool::apply(logits.contiguous(), values.contiguous()).to(at::result_type(logits, values))
             : softmax_pool_reference(logits, values);
}

at::Tensor softmax_pool_reference(const at::Tensor& logits, const at::Tensor& values) {
  return (logits.softmax(2) * values).sum(2);
}

}  // namespace lockstep::ops
