#pragma once

// Sliding-window inference on a whole volume.

#include "lib/families/volume/models/unet.h"
#include "lib/families/volume/preprocess.h"
#include "lib/families/volume/targets.h"

namespace lockstep::volume {

/// Returns where the windows start: evenly spread, and at most half a window apart. `length` must be at least `window`.
std::vector<int64_t> window_starts(int64_t length, int64_t window);

/// A part of a volume's logits.
struct LogitBlock {
  /// The blocks' own boxes cover the volume once.
  VoxelBox own;
  /// [outputs, z, y, x]. It covers `own`, and for interpolation one more voxel at each upper side within the volume.
  at::Tensor logits;

  at::Tensor own_logits() const { return part_of(logits, {{}, own.size}); }
};

struct SlidingWindow {
  Extent patch{};
  int64_t outputs = 0;
  bool mirror = false;
  double most_bytes = INFINITY;  ///< Of the logits that are held. The result does not depend on it.
};

/// Gives `take` what slide_window() returns, one block at a time. It reports its progress as long work.
void slide_window_in_blocks(std::span<Network* const> models, const at::Tensor& image, const SlidingWindow& window,
                            const std::function<void(const LogitBlock&)>& take);

/// Interpolates a block of a volume of the size `from` linearly onto the same volume in the size `to`. The result has
/// no further voxels, and its box may be empty.
LogitBlock resample_block(const LogitBlock& block, const Extent& from, const Extent& to);

/// Writes the labels of a block on the crop's own grid into `labels`, int8 on the CPU and in the size of the scan.
void label_block(const LogitBlock& block, const Targets& targets, const VoxelBox& crop, const at::Tensor& labels);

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
