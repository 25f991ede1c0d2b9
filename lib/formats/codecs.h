#pragma once

// The decoders behind image.h.

#include "lib/formats/image.h"

namespace lockstep {

/// Who decodes the Huffman codes. The pixels are the same.
enum class JpegEntropy { fastest, libjpeg };

Size jpeg_size(ByteView file);
ImagePart decode_jpeg(ByteView file, int channels, const Box& box, int max_shrink,
                      JpegEntropy entropy = JpegEntropy::fastest);

Size png_size(ByteView file);
Image decode_png(ByteView file, int channels);

/// ITU-R 601 luma.
constexpr uint8_t to_grey(int red, int green, int blue) {
  return static_cast<uint8_t>((red * 299 + green * 587 + blue * 114 + 500) / 1000);
}

}  // namespace lockstep
