#pragma once

#include "lib/formats/image.h"

namespace lockstep {

/// Crop, resize, crop again and mirror, as one resampling: `region` of the source is stretched to `resized`, and
/// `window` of that is kept. Where the window reaches outside, it is black.
struct View {
  Box region;
  Size resized;
  Box window;
  bool mirrored = false;

  static View of_whole(Size size) { return {{0, 0, size.width, size.height}, size, {0, 0, size.width, size.height}}; }
};

/// The source pixels that `resample` reads from a source shrunk by up to `shrink`.
Box needed_box(const View& view, int shrink);

/// Bilinear with anti-aliasing, as Pillow resizes. `source` covers needed_box(); it has 1 or 3 channels.
Image resample(const ImagePart& source, const View& view);

/// The same with Pillow's very bits, which are rounded after each direction. Slower.
Image resample_exactly(const ImagePart& source, const View& view);

}  // namespace lockstep
