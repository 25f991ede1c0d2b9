#pragma once

// The decoders behind image.h and raster.h.

#include "lib/formats/raster.h"

namespace lockstep {

/// Selects the Huffman decoder: ours where it applies, or always libjpeg's. Both give the same pixels.
enum class JpegEntropy { fastest, libjpeg };

Size jpeg_size(ByteView file);
ImagePart decode_jpeg(ByteView file, int channels, const Box& box, int max_shrink,
                      JpegEntropy entropy = JpegEntropy::fastest);

Size png_size(ByteView file);
Image decode_png(ByteView file, int channels);

/// Returns the orientation in a block of EXIF data, which begins with a TIFF header, or 1 if it has none.
int exif_orientation(ByteView exif);

std::unique_ptr<RasterReader> open_bmp(const Path& path);
std::unique_ptr<RasterReader> open_jpeg(const Path& path);
std::unique_ptr<RasterReader> open_png(const Path& path);
std::unique_ptr<RasterReader> open_tiff(const Path& path);
std::unique_ptr<RasterWriter> create_png(const Path& path, const RasterInfo& info);
std::unique_ptr<RasterWriter> create_tiff(const Path& path, const RasterInfo& info);

/// ITU-R 601 luma.
constexpr uint8_t to_grey(int red, int green, int blue) {
  return static_cast<uint8_t>((red * 299 + green * 587 + blue * 114 + 500) / 1000);
}

}  // namespace lockstep
