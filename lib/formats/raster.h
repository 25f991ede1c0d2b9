#pragma once

// Reads TIFF, PNG, JPEG and BMP files, and writes TIFF and PNG files, one row at a time, so that they may be far larger
// than memory. A "sample" here is one band's value at one pixel. An invalid file causes an InputError without the
// file's name, which the caller adds.

#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/core/files.h"
#include "lib/formats/image.h"

namespace lockstep {

enum class RasterFormat { tiff, png, jpeg, bmp };
enum class SampleType { uint8, int8, uint16, int16, uint32, int32, float32, float64 };

size_t size_of(SampleType type);
std::string_view name_of(SampleType type);
double sample_at(const uint8_t* samples, size_t index, SampleType type);

using Colour = std::array<uint8_t, 3>;

/// One GeoTIFF georeferencing tag, as raw bytes.
struct GeoTag {
  uint32_t tag = 0;
  std::vector<uint8_t> bytes;
};

struct RasterInfo {
  RasterFormat format = RasterFormat::png;
  Size size;
  int bands = 0;
  SampleType type = SampleType::uint8;  ///< Samples of fewer than 8 bits are unpacked to a byte each, unscaled.
  std::vector<Colour> palette;          ///< If not empty, the image has one band of indices into the palette.
  std::vector<GeoTag> georeferencing;
  std::optional<double> nodata;  ///< GDAL's mark for a sample without a value. It may be NaN.
  int orientation = 1;           ///< EXIF's number for how the stored rows must be turned. 1 is upright.

  size_t row_bytes() const { return size_of(type) * bands * size.width; }
};

class RasterReader {
 public:
  virtual ~RasterReader() = default;
  const RasterInfo& info() const { return info_; }

  /// Reads the next row from the top, as [width, bands] in this machine's byte order.
  virtual void read_row(uint8_t* row) = 0;

 protected:
  RasterInfo info_;
};

/// Recognises the format from a file's first four bytes.
std::optional<RasterFormat> raster_format(std::string_view start);

/// Opens a file to read its stored values without conversion, except that a CMYK JPEG becomes RGB. For a TIFF with
/// several images, reads the first.
std::unique_ptr<RasterReader> open_raster(const Path& path);

/// Opens a file as uint8 bands for a model. A TIFF keeps its bands; a palette image and any PNG or JPEG become RGB.
std::unique_ptr<RasterReader> open_bands(const Path& path);

/// Does the same for a file that is open.
std::unique_ptr<RasterReader> as_bands(std::unique_ptr<RasterReader> raster);

/// Turns the image as its orientation says, as a viewer does. Unless it is upright already, it is read whole.
std::unique_ptr<RasterReader> upright(std::unique_ptr<RasterReader> raster);

/// The number of the image's coordinate system, if it has a standard one.
std::optional<int> epsg_code(const RasterInfo& info);

/// How many pixels lie between the places on the ground that two images of one size cover, at the corner where they
/// differ most. Returns nothing unless both are georeferenced.
std::optional<double> pixels_apart(const RasterInfo& first, const RasterInfo& second);

/// Whether the extension is that of an image. Formats that we cannot read count too, because skipping them would
/// silently lose samples.
bool is_named_like_an_image(const Path& path);

/// Writes an image row by row. The file appears, complete, only on commit().
class RasterWriter {
 public:
  virtual ~RasterWriter() = default;
  virtual void write_row(const uint8_t* row) = 0;
  virtual void commit() = 0;
};

/// Creates an image with a palette, with three bands of uint8, or with one band of uint8 or uint16. A TIFF keeps the
/// georeferencing and `nodata`.
std::unique_ptr<RasterWriter> create_raster(const Path& path, const RasterInfo& info);

/// Writes an RGB image atomically.
void write_png(const Path& path, const Image& image);
/// Returns the bytes of a PNG file of a grey or RGB image.
std::string encode_png(const Image& image);

}  // namespace lockstep
