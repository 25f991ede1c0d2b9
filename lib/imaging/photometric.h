#pragma once

// Colour changes in 8-bit arithmetic, as in OpenCV-based pipelines. The first three channels are treated as red, green
// and blue, and any others are unchanged. With fewer than three channels, the first is treated as grey.

#include "lib/formats/image.h"

namespace lockstep {

/// Replaces each value by value * factor + offset, clipped and truncated.
void scale_levels(Image& image, float factor, float offset);

/// Changes saturation and hue through 8-bit HSV, whose hue has 180 steps. The saturation is scaled, clipped and
/// truncated.
void change_hsv(Image& image, float saturation_factor, int hue_steps);

}  // namespace lockstep
