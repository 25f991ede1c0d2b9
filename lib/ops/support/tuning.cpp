#include "lib/ops/tuning.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>

#include <atomic>

#include "lib/ops/support/number_types.h"

namespace lockstep::ops {
namespace {

std::atomic<bool> tuned_kernels_enabled = true;

at::DimVector strides_with_channels_innermost(at::IntArrayRef sizes) {
  at::DimVector strides(sizes.size(), 1);
  int64_t stride = sizes[1];
  for (size_t axis = sizes.size() - 1; axis > 1; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  strides[0] = stride;
  return strides;
}

}  // namespace

void enable_tuned_kernels(bool enabled) { tuned_kernels_enabled = enabled; }
bool are_tuned_kernels_enabled() { return tuned_kernels_enabled; }

bool is_tuned_for(const at::Tensor& values) {
  return tuned_kernels_enabled && values.is_cpu() && values.scalar_type() == at::kFloat && values.numel() > 0 &&
         !at::autocast::is_autocast_enabled(at::kCPU);
}

bool has_tuned_type(const at::Tensor& values) {
  return tuned_kernels_enabled && values.is_cpu() && (values.scalar_type() == at::kFloat || is_bf16(values)) &&
         values.numel() > 0;
}

bool multiplies_in_bf16(const at::Tensor& values) {
  return has_tuned_type(values) && at::autocast::is_autocast_enabled(at::kCPU) &&
         at::autocast::get_autocast_dtype(at::kCPU) == at::kBFloat16;
}

at::Tensor channels_innermost(const at::Tensor& values) {
  const at::DimVector strides = strides_with_channels_innermost(values.sizes());
  for (int64_t axis = 0; axis < values.dim(); ++axis) {
    if (values.size(axis) > 1 && values.stride(axis) != strides[axis]) {
      return empty_channels_innermost(values.sizes(), values.options()).copy_(values);
    }
  }
  return values;
}

at::Tensor empty_channels_innermost(at::IntArrayRef sizes, const at::TensorOptions& options) {
  return at::empty_strided(sizes, strides_with_channels_innermost(sizes), options);
}

}  // namespace lockstep::ops
