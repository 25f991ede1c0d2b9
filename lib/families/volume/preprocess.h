#pragma once

// Converts a scan to the network's input, and the network's output back to the scan's grid.

#include "lib/families/volume/arrays.h"
#include "lib/families/volume/scan.h"

namespace lockstep::volume {

/// Returns the bounding box of the voxels that are non-zero in any channel, or the whole volume if there are none.
VoxelBox find_signal(const at::Tensor& image);

/// A preprocessed case. All members use the plan's order of axes.
struct Prepared {
  at::Tensor image;   ///< float32 [channels, z, y, x]: cropped, normalised and resampled.
  at::Tensor labels;  ///< int8 [z, y, x] on the same grid as `image`; may contain kOutside.
  at::Tensor truth;   ///< The scan's labels on its own grid.
  VoxelBox crop;      ///< The part of the scan's own grid that `image` covers.
  Spacing spacing{};  ///< The spacing of the scan's own grid.
};

Prepared prepare(const Scan& scan, const Plan& plan);

/// The size that a crop of `size` has after it is resampled from one spacing to the other.
Extent resampled_size(const Extent& size, const Spacing& from, const Spacing& to);

/// Resamples one output of a prepared image's logits, [outputs, z, y, x] on any device, to the crop's own grid.
at::Tensor on_own_grid(const at::Tensor& logits, int64_t output, const VoxelBox& crop);

}  // namespace lockstep::volume
