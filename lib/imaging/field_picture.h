#pragma once

#include <span>

#include "lib/formats/image.h"

namespace lockstep {

/// The values at the two ends of a colour scale.
struct ColourRange {
  double low = 0;
  double high = 1;
  bool is_signed = false;  ///< Blue, white and red instead of dark blue to yellow.
};

/// Draws [height, width] values, scaled to a few hundred pixels. NaN is grey. A single row is drawn as a curve.
Image draw_field(std::span<const float> values, Size size, const ColourRange& range);

}  // namespace lockstep
