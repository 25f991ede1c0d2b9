#include "lib/families/volume/arrays.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

namespace lockstep::volume {
namespace {

// In the order of DType.
constexpr std::array kTypes{at::kByte, at::kChar, at::kUInt16, at::kShort,
                            at::kInt,  at::kLong, at::kFloat,  at::kDouble};

}  // namespace

at::Tensor part_of(at::Tensor values, const VoxelBox& box) {
  for (int axis = 0; axis < 3; ++axis) values = values.narrow(axis - 3, box.corner[axis], box.size[axis]);
  return values;
}

at::Tensor resize_channel(const at::Tensor& channel, const Extent& size, std::optional<int> coarse_axis) {
  const auto along = [&](int axis) {
    return (axis == coarse_axis ? AxisFilter::nearest : AxisFilter::cubic)(channel.size(axis), size[axis]);
  };
  at::Tensor resized = at::empty(size, at::kFloat);
  filter_volume(channel.contiguous().const_data_ptr<float>(), {along(0), along(1), along(2)},
                resized.data_ptr<float>());
  return resized;
}

Array to_array(const at::Tensor& values) {
  const auto type = static_cast<DType>(std::ranges::find(kTypes, values.scalar_type()) - kTypes.begin());
  Array array = Array::zeros(type, values.sizes().vec());
  if (values.numel() > 0) at::from_blob(array.bytes.data(), values.sizes(), values.scalar_type()).copy_(values);
  return array;
}

at::Tensor to_tensor(Array array) {
  const at::ScalarType type = kTypes.at(static_cast<size_t>(array.type));
  if (array.bytes.empty()) return at::empty(array.shape, type);
  const auto owner = std::make_shared<Array>(std::move(array));
  return at::from_blob(owner->bytes.data(), owner->shape, [owner](void* /*memory*/) {}, type);
}

double quantile(std::vector<double> values, double share) {
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(place);
  std::ranges::nth_element(values, below);
  if (below + 1 == values.end()) return *below;
  return std::lerp(*below, *std::min_element(below + 1, values.end()), place - std::floor(place));
}

}  // namespace lockstep::volume
