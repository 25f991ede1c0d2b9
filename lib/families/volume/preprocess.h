#pragma once

// From a scan to what the network sees, and back.

#include "lib/families/volume/arrays.h"
#include "lib/families/volume/scan.h"

namespace lockstep::volume {

/// Around the voxels that are not zero in every channel; the whole volume if there are none.
VoxelBox find_signal(const at::Tensor& image);

/// All in the plan's order of axes.
struct Prepared {
  at::Tensor image;   ///< float32 [channels, z, y, x]: cropped, normalised and resampled.
  at::Tensor labels;  ///< int8 [z, y, x] on that grid, with kOutside.
  at::Tensor truth;   ///< The scan's labels on its own grid.
  VoxelBox crop;      ///< Of that grid.
  Spacing spacing{};  ///< Likewise.
};

Prepared prepare(const Scan& scan, const Plan& plan);

/// Of a crop of `size`.
Extent resampled_size(const Extent& size, const Spacing& from, const Spacing& to);

/// Logits [outputs, z, y, x] of a prepared image, on any device -> those of `output` on the crop's own grid.
at::Tensor on_own_grid(const at::Tensor& logits, int64_t output, const VoxelBox& crop);

}  // namespace lockstep::volume
