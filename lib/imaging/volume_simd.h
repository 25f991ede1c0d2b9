#pragma once

#include "lib/imaging/volume.h"

namespace lockstep::simd {

/// Filters along the first axis and transposes: [filter.from, lines] -> [lines, number of filter outputs].
void filter_and_turn(const float* in, int64_t lines, const AxisFilter& filter, float* out);

void warp_spline(const Voxels<const float>& coefficients, const VoxelGrid& grid, const Voxels<float>& out);

}  // namespace lockstep::simd
