#pragma once

#include "lib/core/random.h"
#include "lib/families/points/records.h"

namespace lockstep::points {

/// Samples an input and a target cloud from the mesh's surface, independently and uniformly by area. The target
/// has its mean at the origin and the radius 1, and the input is moved with it. A mesh without area is an InputError.
Pair sample_surface(const Geometry& mesh, int64_t input_points, int64_t target_points, Key key);

/// Moves and scales all clouds of a pair together, so that the target has its mean at the origin and the radius 1.
void normalise(Pair& pair);

}  // namespace lockstep::points
