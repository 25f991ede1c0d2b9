#include "lib/families/classification/image_file.h"

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/data/pixel_reader.h"
#include "lib/formats/unread_formats.h"

namespace lockstep::classification {
namespace {

bool is_png_of_16_bits(std::string_view file) {
  constexpr size_t kPlaceOfBitDepth = 24;
  return raster_format(file) == RasterFormat::png && file.size() > kPlaceOfBitDepth && file[kPlaceOfBitDepth] == 16;
}

Image as_grey_or_rgb(const Array& pixels, const Path& path) {
  const int64_t bands = pixels.shape[2];
  Image image({static_cast<int>(pixels.shape[1]), static_cast<int>(pixels.shape[0])}, bands >= 3 ? 3 : 1);
  if (bands != image.channels)
    note_warning("bands left out", path,
                 fmt::format("it has {} bands of 8 bits, of which a classifier receives only the first {}", bands,
                             image.channels));
  for (size_t i = 0; i < image.pixels.size(); ++i)
    image.pixels[i] = pixels.bytes[i / image.channels * bands + i % image.channels];
  return image;
}

}  // namespace

Array read_as_jpeg_or_png(const Path& path, const Depth& depth) {
  constexpr int64_t kMaxFileBytes = int64_t{1} << 30;
  const std::string file = read_file(path, kMaxFileBytes);
  const std::optional<RasterFormat> format = raster_format(file);
  if (!format) refuse_unread_format(path);
  if (format != RasterFormat::tiff && format != RasterFormat::bmp && !is_png_of_16_bits(file))
    return Array::of_text(file);
  return with_context(path, [&] {
    PixelReader pixels(open_raster(path), depth, path);
    // Without a range, the decoder of PNG files scales as the reader has just warned.
    if (format == RasterFormat::png && !depth.range) return Array::of_text(file);
    return Array::of_text(encode_png(as_grey_or_rgb(pixels.read_whole(), path)));
  });
}

Array read_at_full_depth(const Path& path, const Depth& depth) {
  return with_context(path, [&] { return PixelReader(open_raster(path), depth, path).read_whole(); });
}

}  // namespace lockstep::classification
