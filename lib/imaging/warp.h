#pragma once

// Geometric transforms for images with any number of channels.

#include "lib/formats/image.h"

namespace lockstep {

enum class Sampling { bilinear, nearest };

/// Rotates clockwise about the centre, keeping the size. Pixels from outside the image get the value `fill`.
Image rotate(const Image& image, double degrees, Sampling sampling, uint8_t fill);

/// Moves each row to the right by `pixels`, minus `slope` times the distance of its middle from the upper edge, rounded
/// to whole pixels. What comes from outside the image is black.
Image shift_rows(const Image& image, int pixels, double slope);
/// Moves each column down in the same way.
Image shift_columns(const Image& image, int pixels, double slope);

/// Flips the image horizontally, in place.
void mirror(Image& image);

}  // namespace lockstep
