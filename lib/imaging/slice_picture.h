#pragma once

#include "lib/formats/image.h"
#include "lib/imaging/volume.h"

namespace lockstep {

/// Draws three orthogonal slices side by side in RGB, to scale, through the labelled voxel nearest to the centroid of
/// all labelled voxels. Each label is a colour over the grey image, and indices increase to the right and upwards.
Image draw_slices(const Voxels<const float>& image, const uint8_t* labels, const Spacing& spacing);

}  // namespace lockstep
