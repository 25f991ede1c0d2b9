#include "lib/ops/gpu/gpu_tensors.h"

#include <ATen/ATen.h>

#include "lib/ops/tuning.h"

namespace lockstep::ops {

bool has_gpu_type(const at::Tensor& values) {
  const at::ScalarType type = values.scalar_type();
  return !values.is_cpu() && are_tuned_kernels_enabled() && values.numel() > 0 &&
         (type == at::kFloat || type == at::kBFloat16 || type == at::kHalf);
}

kernels::NumberType number_type(const at::Tensor& values) {
  if (values.scalar_type() == at::kFloat) return kernels::NumberType::float32;
  return values.scalar_type() == at::kHalf ? kernels::NumberType::float16 : kernels::NumberType::bfloat16;
}

at::Tensor for_wide_loads(const at::Tensor& values) {
  if (!values.defined()) return values;
  const at::Tensor laid_out = channels_innermost(values);
  const bool is_aligned = reinterpret_cast<uintptr_t>(laid_out.const_data_ptr()) % kernels::kWideBytes == 0;
  return is_aligned ? laid_out : empty_channels_innermost(values.sizes(), values.options()).copy_(values);
}

bool have_same_layout(const at::Tensor& one, const at::Tensor& other) {
  if (one.sizes() != other.sizes()) return false;
  for (int64_t axis = 0; axis < one.dim(); ++axis) {
    if (one.size(axis) > 1 && one.stride(axis) != other.stride(axis)) return false;
  }
  return true;
}

at::Tensor trial_values(at::IntArrayRef sizes, int64_t salt) {
  return (((at::arange(c10::multiply_integers(sizes), at::kDouble) + salt).square().sin() * 64).round() / 32)
      .view(sizes);
}

bool is_within(double tolerance, const at::Tensor& found, const at::Tensor& exact) {
  return (found.cpu().to(at::kDouble) - exact).abs().max().item<double>() <=
         tolerance * exact.abs().max().item<double>();
}

}  // namespace lockstep::ops
