#pragma once

#include "lib/formats/image.h"

namespace lockstep {

/// Describes crop, resize, second crop and horizontal flip as one resampling: `region` of the source is resized to
/// `resized`, and `window` of the result is kept. Parts of the window outside the resized image are black.
struct View {
  Box region;
  Size resized;
  Box window;
  bool mirrored = false;

  static View of_whole(Size size) { return {{0, 0, size.width, size.height}, size, {0, 0, size.width, size.height}}; }
};

/// Returns the source pixels that resample() reads, if the source is downscaled by up to `shrink`.
Box needed_box(const View& view, int shrink);

/// Resamples bilinearly with anti-aliasing, like Pillow. `source` must cover needed_box(), and have 1 or 3 channels.
Image resample(const ImagePart& source, const View& view);

/// Like resample(), but slower and bit-identical to Pillow, which rounds after each direction.
Image resample_exactly(const ImagePart& source, const View& view);

}  // namespace lockstep
