#pragma once

#include "lib/formats/geometry.h"
#include "lib/formats/image.h"

namespace lockstep {

/// Draws the clouds side by side in RGB, at the same scale and from the same oblique view, with y up and coloured by
/// depth.
Image draw_clouds(std::initializer_list<std::span<const Point>> clouds);

}  // namespace lockstep
