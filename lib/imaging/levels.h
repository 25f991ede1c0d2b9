#pragma once

// The changes of 8-bit levels that AutoAugment and its successors use, with torchvision's definitions.

#include "lib/formats/image.h"

namespace lockstep {

/// Keeps the highest `bits` bits of each value.
void posterize(Image& image, int bits);
/// Inverts each value that is at least `threshold`.
void solarize(Image& image, double threshold);
/// Stretches each channel to the range from 0 to 255.
void stretch_contrast(Image& image);
/// Makes each channel's histogram about flat.
void equalize(Image& image);
/// Blends with a blurred copy: 0 gives that copy, 1 changes nothing, and 2 sharpens. The border stays as it is.
void change_sharpness(Image& image, float factor);

}  // namespace lockstep
