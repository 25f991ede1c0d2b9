#pragma once

// Colour changes in 8 bits, as OpenCV-based pipelines make them. They take the first three channels for red, green and
// blue, and leave the others alone. With fewer, the first is grey.

#include "lib/formats/image.h"

namespace lockstep {

/// value * factor + offset, clipped and truncated.
void scale_levels(Image& image, float factor, float offset);

/// By way of 8-bit HSV, whose hue has 180 steps. The saturation is scaled, clipped and truncated.
void change_hsv(Image& image, float saturation_factor, int hue_steps);

}  // namespace lockstep
