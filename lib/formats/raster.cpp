#include "lib/formats/raster.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/codecs.h"
#include "lib/formats/unread_formats.h"

namespace lockstep {
namespace {

template <class Sample>
double load(const uint8_t* bytes) {
  Sample sample{};
  std::memcpy(&sample, bytes, sizeof sample);
  return sample;
}

struct TypeInfo {
  std::string_view name;
  size_t size;
  double (*load)(const uint8_t*);
};

// In the order of SampleType.
constexpr std::array<TypeInfo, 8> kTypes{{{"uint8", 1, load<uint8_t>},
                                          {"int8", 1, load<int8_t>},
                                          {"uint16", 2, load<uint16_t>},
                                          {"int16", 2, load<int16_t>},
                                          {"uint32", 4, load<uint32_t>},
                                          {"int32", 4, load<int32_t>},
                                          {"float32", 4, load<float>},
                                          {"float64", 8, load<double>}}};

/// Expands a palette or grey, drops alpha, and scales 16 bits to 8.
class RgbReader : public RasterReader {
 public:
  explicit RgbReader(std::unique_ptr<RasterReader> source)
      : source_(std::move(source)), row_(source_->info().row_bytes()) {
    const RasterInfo& given = source_->info();
    info_ = {.format = given.format,
             .size = given.size,
             .bands = 3,
             .georeferencing = given.georeferencing,
             .nodata = given.palette.empty() ? given.nodata : std::nullopt,
             .orientation = given.orientation};
  }

  void read_row(uint8_t* row) override {
    const RasterInfo& given = source_->info();
    source_->read_row(row_.data());
    for (size_t x = 0; x < static_cast<size_t>(info_.size.width); ++x) {
      for (int band = 0; band < 3; ++band) {
        const size_t index = x * given.bands + (given.bands >= 3 ? band : 0);
        const size_t value = given.type == SampleType::uint8
                                 ? row_[index]
                                 : static_cast<size_t>(sample_at(row_.data(), index, given.type));
        if (given.palette.empty()) {
          *row++ = static_cast<uint8_t>(given.type == SampleType::uint8 ? value : (value + 128) / 257);
        } else {
          *row++ = value < given.palette.size() ? given.palette[value][band] : 0;
        }
      }
    }
  }

 private:
  std::unique_ptr<RasterReader> source_;
  std::vector<uint8_t> row_;
};

}  // namespace

size_t size_of(SampleType type) { return kTypes[static_cast<size_t>(type)].size; }
std::string_view name_of(SampleType type) { return kTypes[static_cast<size_t>(type)].name; }

double sample_at(const uint8_t* samples, size_t index, SampleType type) {
  return kTypes[static_cast<size_t>(type)].load(samples + index * size_of(type));
}

std::optional<RasterFormat> raster_format(std::string_view start) {
  using namespace std::string_view_literals;
  for (const std::string_view magic : {"II*\0"sv, "II+\0"sv, "MM\0*"sv, "MM\0+"sv}) {
    if (start.starts_with(magic)) return RasterFormat::tiff;
  }
  if (start.starts_with("\x89PNG")) return RasterFormat::png;
  if (start.starts_with("BM")) return RasterFormat::bmp;
  return start.starts_with("\xff\xd8\xff") ? std::optional(RasterFormat::jpeg) : std::nullopt;
}

std::unique_ptr<RasterReader> open_raster(const Path& path) {
  std::string start(4, ' ');
  File(path, File::Mode::read).read_some(writable_bytes_of(start));
  const std::optional<RasterFormat> format = raster_format(start);
  if (!format) bad_input("{}", explain_unread_format(path).value_or("this is not a TIFF, PNG, JPEG or BMP file"));
  if (format == RasterFormat::bmp) return open_bmp(path);
  return format == RasterFormat::tiff  ? open_tiff(path)
         : format == RasterFormat::png ? open_png(path)
                                       : open_jpeg(path);
}

std::unique_ptr<RasterReader> open_bands(const Path& path) { return as_bands(open_raster(path)); }

std::unique_ptr<RasterReader> as_bands(std::unique_ptr<RasterReader> raster) {
  const RasterInfo& info = raster->info();
  if (info.palette.empty() && info.type == SampleType::uint8 &&
      (info.format == RasterFormat::tiff || info.bands == 3)) {
    return raster;
  }
  if (info.palette.empty() && info.format == RasterFormat::tiff) {
    // Only the user knows which range of such values matters.
    bad_input(
        "its samples are {}, but the data set's images have 8 bits; gdal_translate -ot Byte -scale LOW HIGH converts "
        "them",
        name_of(info.type));
  }
  return std::make_unique<RgbReader>(std::move(raster));
}

bool is_named_like_an_image(const Path& path) {
  static const std::set<std::string> extensions = {".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".bmp",  ".gif", ".jp2",
                                                   ".tif", ".tiff", ".webp", ".ppm",  ".pgm", ".avif", ".heic"};
  return extensions.contains(to_lower(path.extension().string()));
}

std::unique_ptr<RasterWriter> create_raster(const Path& path, const RasterInfo& info) {
  return info.format == RasterFormat::tiff ? create_tiff(path, info) : create_png(path, info);
}

}  // namespace lockstep
