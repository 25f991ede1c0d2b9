#pragma once

#include "lib/imaging/volume.h"

namespace lockstep {

/// Keeps only the largest connected component of each label from 1 to 254, and sets the others to 0. Voxels that touch
/// at a corner are connected, and among equals the first wins. An image is a volume of one slice.
void keep_largest_components(const Voxels<uint8_t>& labels);

}  // namespace lockstep
