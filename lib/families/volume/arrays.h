#pragma once

// Converts between tensors on the CPU, the voxels of lib/imaging, and stored arrays.

#include <ATen/core/Tensor.h>

#include <span>

#include "data_hdf5/record.h"
#include "lib/imaging/volume.h"

namespace lockstep::volume {

/// The sizes of the last three axes.
inline Extent extent_of(const at::Tensor& values) { return {values.size(-3), values.size(-2), values.size(-1)}; }

/// A view of the voxels of a contiguous tensor [z, y, x].
template <class Value>
Voxels<Value> voxels_of(const at::Tensor& values) {
  return {values.data_ptr<std::remove_const_t<Value>>(), extent_of(values)};
}

template <class Value>
std::span<Value> span_of(const at::Tensor& contiguous) {
  return {contiguous.data_ptr<std::remove_const_t<Value>>(), static_cast<size_t>(contiguous.numel())};
}

template <class Value>
std::array<Value, 3> triple(const at::Tensor& values) {
  return {values[0].item<Value>(), values[1].item<Value>(), values[2].item<Value>()};
}

struct VoxelBox {
  Extent corner{};
  Extent size{};
};

/// Returns a view of `box` in the last three axes.
at::Tensor part_of(at::Tensor values, const VoxelBox& box);

/// Resizes float32 [z, y, x] by cubic spline interpolation. Along `coarse_axis` it takes the nearest slice instead.
at::Tensor resize_channel(const at::Tensor& channel, const Extent& size, std::optional<int> coarse_axis);

Array to_array(const at::Tensor& values);
/// The tensor takes over the array's memory without copying it.
at::Tensor to_tensor(Array array);

/// The quantile at the fraction `share`, interpolated linearly as in NumPy. `values` must not be empty.
double quantile(std::vector<double> values, double share);

}  // namespace lockstep::volume
