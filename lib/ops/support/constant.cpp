#include "lib/ops/constant.h"

#include <ATen/ATen.h>

#include <map>
#include <mutex>
#include <tuple>

namespace lockstep::ops {

at::Tensor constant(const std::vector<double>& values, const at::TensorOptions& options) {
  using Identity = std::tuple<at::DeviceType, at::ScalarType, std::vector<double>>;
  // Never destroyed, because CUDA may be shut down before static destructors run.
  static auto* const made = new std::map<Identity, at::Tensor>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  at::Tensor& tensor = (*made)[{options.device().type(), options.dtype().toScalarType(), values}];
  if (!tensor.defined()) tensor = at::tensor(values).to(options);
  return tensor;
}

}  // namespace lockstep::ops
