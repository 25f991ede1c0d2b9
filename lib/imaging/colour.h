#pragma once

#include <span>

#include "lib/formats/image.h"

namespace lockstep {

struct ColourChange {
  enum class Kind { brightness, contrast, saturation, hue };
  Kind kind;
  float amount;  ///< A factor, where 1 changes nothing; for hue, turns to add.
};

/// Applies the changes in order as torchvision defines them, clamping after each and rounding once. The image has
/// 1 or 3 channels; saturation and hue leave a grey one alone. Each kind may come once.
void change_colours(Image& image, std::span<const ColourChange> changes);

}  // namespace lockstep
