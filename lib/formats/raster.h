#pragma once

// TIFF, PNG and JPEG files a row at a time, so that they may be far larger than memory. A fault of the file is an
// InputError without its name, which the caller adds.

#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/core/files.h"
#include "lib/formats/image.h"

namespace lockstep {

enum class RasterFormat { tiff, png, jpeg };
enum class SampleType { uint8, int8, uint16, int16, uint32, int32, float32, float64 };

size_t size_of(SampleType type);
std::string_view name_of(SampleType type);
double sample_at(const uint8_t* samples, size_t index, SampleType type);

using Colour = std::array<uint8_t, 3>;

/// One of the tags that place a GeoTIFF on the earth, as it was read.
struct GeoTag {
  uint32_t tag = 0;
  std::vector<uint8_t> bytes;
};

struct RasterInfo {
  RasterFormat format = RasterFormat::png;
  Size size;
  int bands = 0;
  SampleType type = SampleType::uint8;  ///< Samples of fewer than 8 bits get a byte each, with their values.
  std::vector<Colour> palette;          ///< If there is one, the only band holds its indices.
  std::vector<GeoTag> georeferencing;

  size_t row_bytes() const { return size_of(type) * bands * size.width; }
};

class RasterReader {
 public:
  virtual ~RasterReader() = default;
  const RasterInfo& info() const { return info_; }

  /// The next row from the top: [width, bands], in this machine's byte order.
  virtual void read_row(uint8_t* row) = 0;

 protected:
  RasterInfo info_;
};

/// By a file's first four bytes.
std::optional<RasterFormat> raster_format(std::string_view start);

/// The samples as the file holds them, except that a CMYK JPEG becomes RGB. Of a TIFF, the first image.
std::unique_ptr<RasterReader> open_raster(const Path& path);

/// As uint8 bands for a model: those of a TIFF, and RGB for a palette and for any PNG or JPEG.
std::unique_ptr<RasterReader> open_bands(const Path& path);

/// By its extension. Formats that we cannot read count too: passing over them would silently lose samples.
bool is_named_like_an_image(const Path& path);

/// The file appears whole at commit(), or not at all.
class RasterWriter {
 public:
  virtual ~RasterWriter() = default;
  virtual void write_row(const uint8_t* row) = 0;
  virtual void commit() = 0;
};

/// uint8. A PNG has a palette or three bands; a TIFF has a palette, and keeps the georeferencing.
std::unique_ptr<RasterWriter> create_raster(const Path& path, const RasterInfo& info);

/// RGB, atomically.
void write_png(const Path& path, const Image& image);

}  // namespace lockstep
