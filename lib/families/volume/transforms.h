#pragma once

#include "data_hdf5/batch_plan.h"
#include "lib/core/schema.h"
#include "lib/families/volume/records.h"

namespace lockstep::volume {

/// A step of augmentation, as [probability, minimum, maximum]. An empty list turns the step off.
using Step = std::vector<double>;

struct Transforms {
  std::vector<int64_t> patch;
  double foreground = 0.33;
  bool augment = true;
  Step rotate;  ///< Its default depends on the patch.
  Step scale{0.2, 0.7, 1.4};
  Step noise{0.1, 0, 0.1};
  Step blur{0.2, 0.5, 1};
  Step brightness{0.15, 0.75, 1.25};
  Step contrast{0.15, 0.75, 1.25};
  Step low_resolution{0.25, 0.5, 1};
  Step inverted_gamma{0.1, 0.7, 1.5};
  Step gamma{0.3, 0.7, 1.5};
  bool mirror = true;

  void declare(Schema& schema);
  /// Call this once the patch size is known. It sets the default rotation, and throws an InputError for an invalid
  /// step.
  void resolve();

  Extent patch_size() const { return {patch.at(0), patch.at(1), patch.at(2)}; }

  /// Draws an augmented patch. Here and in for_validation(), kOutside becomes the background label.
  Patch for_training(const StoredSample& stored, const Draw& draw, const Plan& plan) const;
  /// Draws a patch around a foreground voxel, without augmentation.
  Patch for_validation(const StoredSample& stored, Key key) const;

 private:
  /// Whether the slices are so thick that rotation, scaling and low resolution act only within each slice.
  bool is_planar() const;
  Patch cut_and_warp(const StoredSample& stored, const VoxelBox& box, Random& random) const;
  void change_intensities(const at::Tensor& image, Random& random) const;
};

}  // namespace lockstep::volume
