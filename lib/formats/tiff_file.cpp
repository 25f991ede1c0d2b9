#include "lib/formats/tiff_file.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

struct GeoField {
  uint32_t tag;
  TIFFDataType type;
};

// Pixel scale, tie points, transformation, key directory with its numbers and text, and a satellite's RPC model.
constexpr std::array<GeoField, 7> kGeoFields{{{33550, TIFF_DOUBLE},
                                              {33922, TIFF_DOUBLE},
                                              {34264, TIFF_DOUBLE},
                                              {34735, TIFF_SHORT},
                                              {34736, TIFF_DOUBLE},
                                              {34737, TIFF_ASCII},
                                              {50844, TIFF_DOUBLE}}};

void teach_geo_fields(TIFF* tiff) {
  static std::string name = "GeoTIFF";
  for (const auto& [tag, type] : kGeoFields) {
    const TIFFFieldInfo field{tag, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, 1, 1, name.data()};
    TIFFMergeFieldInfo(tiff, &field, 1);
  }
  const TIFFFieldInfo nodata{TIFFTAG_GDAL_NODATA, TIFF_VARIABLE, TIFF_VARIABLE, TIFF_ASCII, FIELD_CUSTOM, 1, 0,
                             name.data()};
  TIFFMergeFieldInfo(tiff, &nodata, 1);
}

int keep_error(TIFF* /*tiff*/, void* kept, const char* /*module*/, const char* format, va_list arguments) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  *static_cast<std::string*>(kept) = text.data();
  return 1;
}

// libjpeg only warns when data is missing. Other warnings are about tags that we do not need.
int keep_loss_of_pixels(TIFF* tiff, void* kept, const char* module, const char* format, va_list arguments) {
  return module != nullptr && std::strcmp(module, "JPEGLib") == 0 ? keep_error(tiff, kept, module, format, arguments)
                                                                  : 1;
}

}  // namespace

TiffFile::TiffFile(const Path& path, const char* mode) {
  static std::once_flag taught;
  std::call_once(taught, [] { TIFFSetTagExtender(teach_geo_fields); });
  TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options, keep_error, &error_);
  TIFFOpenOptionsSetWarningHandlerExtR(options, keep_loss_of_pixels, &error_);
  tiff_ = TIFFOpenExt(path.c_str(), mode, options);
  TIFFOpenOptionsFree(options);
  if (is_open()) error_.clear();
}

TiffFile::~TiffFile() {
  if (is_open()) TIFFClose(tiff_);
}

std::vector<GeoTag> TiffFile::georeferencing() const {
  std::vector<GeoTag> tags;
  for (const auto& [tag, type] : kGeoFields) {
    uint32_t count = 0;
    const uint8_t* bytes = nullptr;
    if (TIFFGetField(tiff_, tag, &count, &bytes) == 1) {
      tags.push_back({tag, {bytes, bytes + static_cast<size_t>(count) * TIFFDataWidth(type)}});
    }
  }
  return tags;
}

void TiffFile::set_georeferencing(const std::vector<GeoTag>& tags) {
  for (const auto& [tag, bytes] : tags) {
    const int width = TIFFDataWidth(std::ranges::find(kGeoFields, tag, &GeoField::tag)->type);
    TIFFSetField(tiff_, tag, static_cast<uint32_t>(bytes.size() / width), bytes.data());
  }
}

std::optional<double> TiffFile::nodata() const {
  const char* text = nullptr;
  return TIFFGetField(tiff_, TIFFTAG_GDAL_NODATA, &text) == 1 && text != nullptr ? parse_any_real(trim(text))
                                                                                 : std::nullopt;
}

void TiffFile::set_nodata(double value) { TIFFSetField(tiff_, TIFFTAG_GDAL_NODATA, fmt::format("{}", value).c_str()); }

}  // namespace lockstep
