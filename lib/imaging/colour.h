#pragma once

#include <span>

#include "lib/formats/image.h"

namespace lockstep {

struct ColourChange {
  enum class Kind { brightness, contrast, saturation, hue };
  Kind kind;
  float amount;  ///< A factor, where 1 changes nothing; for hue, the fraction of a full turn to add.
};

/// Applies the changes in order as torchvision defines them, clamping after each and rounding once at the end. The
/// image has 1 or 3 channels; saturation and hue do not affect a grey image. Each kind of change may appear only once.
void change_colours(Image& image, std::span<const ColourChange> changes);

}  // namespace lockstep
