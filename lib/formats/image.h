#pragma once

// Decodes JPEG and PNG, which are recognised by content. All functions are thread-safe. They throw an InputError
// without a file name, which the caller adds. EXIF orientation is ignored, as in torchvision.

#include <cstdint>
#include <vector>

#include "lib/core/bytes.h"

namespace lockstep {

struct Size {
  int width = 0;
  int height = 0;
  bool operator==(const Size&) const = default;
};

struct Box {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
};

/// 8-bit pixels, [height, width, channels].
struct Image {
  Size size;
  int channels = 0;
  std::vector<uint8_t> pixels;

  Image() = default;
  Image(Size size, int channels) : size(size), channels(channels), pixels(row_bytes() * size.height) {}
  size_t row_bytes() const { return static_cast<size_t>(size.width) * channels; }
  uint8_t* row(int y) { return pixels.data() + y * row_bytes(); }
  const uint8_t* row(int y) const { return pixels.data() + y * row_bytes(); }
};

/// A rectangle cut from an image that was downscaled by the integer factor `shrink`.
struct ImagePart {
  Image image;
  int x = 0;  ///< The position of the top left corner, in downscaled pixels.
  int y = 0;
  int shrink = 1;
};

constexpr int64_t kMaxImagePixels = int64_t{1} << 28;

/// Returns the image's size, reading only the header.
Size image_size(ByteView file);

/// Decodes to 1 (grey) or 3 (RGB) channels, whatever the file holds. Alpha is dropped.
Image decode_image(ByteView file, int channels);

/// Decodes a region that covers `box` and is as small as the format allows, downscaled by at most `max_shrink`.
ImagePart decode_image_part(ByteView file, int channels, const Box& box, int max_shrink);

/// Throws unless the whole file can be decoded. It is cheaper than decode_image().
Size verify_image(ByteView file);

}  // namespace lockstep
