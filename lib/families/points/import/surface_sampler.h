#pragma once

#include "lib/core/random.h"
#include "lib/families/points/records.h"

namespace lockstep::points {

/// Two clouds of independent points, each as likely on any piece of the surface as on another of its area. The target
/// has its mean at the origin and the radius 1, and the input is moved with it. A mesh without area is an InputError.
Pair sample_surface(const Geometry& mesh, int64_t input_points, int64_t target_points, Key key);

/// Moves all of a pair so that its target is like that.
void normalise(Pair& pair);

}  // namespace lockstep::points
