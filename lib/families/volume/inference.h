#pragma once

// Sliding-window inference on a whole volume.

#include "lib/families/volume/models/unet.h"
#include "lib/families/volume/preprocess.h"
#include "lib/families/volume/targets.h"

namespace lockstep::volume {

/// Returns where the windows start: evenly spread, and at most half a window apart. `length` must be at least `window`.
std::vector<int64_t> window_starts(int64_t length, int64_t window);

/// Maps an image [channels, z, y, x] to logits [outputs, z, y, x] on the models' device. The logits are averaged over
/// the models, and with `mirror` over the eight flips. Each window is weighted by a Gaussian.
at::Tensor slide_window(std::span<Network* const> models, const at::Tensor& image, const Extent& patch, bool mirror);
inline at::Tensor slide_window(std::span<UNet* const> models, const at::Tensor& image, const Extent& patch,
                               bool mirror) {
  return slide_window(std::vector<Network*>(models.begin(), models.end()), image, patch, mirror);
}

/// Turns logits into int8 labels on the CPU, in the size of the scan before it was cropped.
at::Tensor label_scan(const at::Tensor& logits, const Targets& targets, const VoxelBox& crop, const Extent& size);

}  // namespace lockstep::volume
