#pragma once

#include "data_hdf5/batch_plan.h"
#include "lib/core/schema.h"
#include "lib/families/volume/records.h"

namespace lockstep::volume {

/// A step of augmentation, as [chance, lowest, highest]. An empty list never happens.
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
  /// Once the patch is known. Throws an InputError for a step that makes no sense.
  void resolve();

  Extent patch_size() const { return {patch.at(0), patch.at(1), patch.at(2)}; }

  /// Its labels have no kOutside, as those of the next.
  Patch for_training(const StoredSample& stored, const Draw& draw, const Plan& plan) const;
  /// Around a foreground voxel, and not augmented.
  Patch for_validation(const StoredSample& stored, Key key) const;

 private:
  /// Whether the slices are so thick that they keep their planes.
  bool is_planar() const;
  Patch cut_and_warp(const StoredSample& stored, const VoxelBox& box, Random& random) const;
  void change_intensities(const at::Tensor& image, Random& random) const;
};

}  // namespace lockstep::volume
