#pragma once

// A NIfTI file may store its voxels in any of 48 orders. Lockstep works in the one that is called RAS: x increases to
// the patient's right, y to the front, and z upwards.

#include <ATen/core/Tensor.h>

#include "lib/formats/nifti.h"
#include "lib/imaging/volume.h"

namespace lockstep::volume {

/// A reordering and flipping of a volume's last three axes. Like all extents, its members count z, y and x.
struct Turn {
  Extent axes{0, 1, 2};         ///< The stored axis that becomes each axis.
  std::array<bool, 3> flips{};  ///< Whether each resulting axis is reversed.

  /// The turn that comes closest to RAS. Oblique axes are not resampled. Without an affine, nothing is turned.
  static Turn to_ras(const NiftiHeader& header);

  Turn inverse() const;
  /// This turn, followed by `next`.
  Turn then(const Turn& next) const;
  bool operator==(const Turn&) const = default;

  /// Returns a contiguous tensor, which is `values` itself if nothing is turned.
  at::Tensor apply(const at::Tensor& values) const;
  template <class Triple>
  Triple reorder(const Triple& values) const {
    return {values[axes[0]], values[axes[1]], values[axes[2]]};
  }
};

/// Names the directions in which a file's x, y and z increase, as in "LPS".
std::string axis_codes(const NiftiHeader& header);

/// The greatest distance in mm between the places of a voxel of `first` and of the voxel of `other` that it is paired
/// with after `turn`. Both headers must have an affine.
double millimetres_apart(const NiftiHeader& first, const NiftiHeader& other, const Turn& turn);

}  // namespace lockstep::volume
