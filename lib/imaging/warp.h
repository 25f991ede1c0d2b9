#pragma once

// Geometric transforms for images with any number of channels.

#include "lib/formats/image.h"

namespace lockstep {

enum class Sampling { bilinear, nearest };

/// Rotates clockwise about the centre, keeping the size. Pixels from outside the image get the value `fill`.
Image rotate(const Image& image, double degrees, Sampling sampling, uint8_t fill);

/// Flips the image horizontally, in place.
void mirror(Image& image);

}  // namespace lockstep
