#pragma once

// TrivialAugment and RandAugment for images of 1 or 3 channels. Their 14 operations have torchvision's definitions and
// defaults: 31 magnitudes, nearest-neighbour sampling, and black for what comes from outside the image.

#include "lib/core/random.h"
#include "lib/formats/image.h"

namespace lockstep {

constexpr int kLargestMagnitude = 30;

/// Applies one random operation at a random magnitude, with the wide ranges of TrivialAugmentWide.
void trivial_augment(Image& image, Random& random);

/// Applies `operations` random operations, all at the given magnitude.
void rand_augment(Image& image, int operations, int magnitude, Random& random);

}  // namespace lockstep
