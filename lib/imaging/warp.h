#pragma once

// For images of any number of channels.

#include "lib/formats/image.h"

namespace lockstep {

enum class Sampling { bilinear, nearest };

/// Turns clockwise about the centre, on the same canvas. All around the image lies `fill`.
Image rotate(const Image& image, double degrees, Sampling sampling, uint8_t fill);

/// Left becomes right.
void mirror(Image& image);

}  // namespace lockstep
