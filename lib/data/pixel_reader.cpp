#include "lib/data/pixel_reader.h"

#include <algorithm>
#include <cfloat>

#include "lib/core/error.h"
#include "lib/core/notices.h"

namespace lockstep {
namespace {

bool is_floating(SampleType type) { return type == SampleType::float32 || type == SampleType::float64; }

SampleType sample_type_of(DType type) {
  if (type == DType::uint8) return SampleType::uint8;
  if (type == DType::float32) return SampleType::float32;
  return type == DType::uint16 ? SampleType::uint16 : SampleType::int16;
}

/// Converts each value, drops a PNG's alpha, and marks the pixels that are missing.
class ConvertingReader : public RasterReader {
 public:
  /// A value that is missing becomes `missing`, and any other `convert(value)`.
  ConvertingReader(std::unique_ptr<RasterReader> source, DType type, std::function<double(double)> convert,
                   double missing, std::shared_ptr<std::vector<uint8_t>> gaps)
      : source_(std::move(source)),
        type_(type),
        convert_(std::move(convert)),
        missing_(missing),
        gaps_(std::move(gaps)),
        row_(source_->info().row_bytes()) {
    info_ = source_->info();
    if (info_.nodata || is_floating(info_.type)) gaps_->resize(info_.size.width);
    // GDAL writes the number in decimal, where it differs from the float32 that the pixels hold.
    if (info_.nodata && info_.type == SampleType::float32)
      info_.nodata = static_cast<float>(std::clamp<double>(*info_.nodata, -FLT_MAX, FLT_MAX));
    if (info_.format == RasterFormat::png && info_.bands % 2 == 0) --info_.bands;
    info_.type = sample_type_of(type);
  }

  void read_row(uint8_t* row) override {
    const RasterInfo& given = source_->info();
    source_->read_row(row_.data());
    for (size_t x = 0; x < static_cast<size_t>(info_.size.width); ++x) {
      int missing = 0;
      for (int band = 0; band < info_.bands; ++band) {
        const double value = sample_at(row_.data(), x * given.bands + band, given.type);
        const bool is_missing = !std::isfinite(value) || value == info_.nodata;
        missing += is_missing ? 1 : 0;
        store_value(is_missing ? missing_ : convert_(value), type_, row, x * info_.bands + band);
      }
      if (!gaps_->empty()) (*gaps_)[x] = missing == info_.bands ? 1 : 0;
    }
  }

 private:
  std::unique_ptr<RasterReader> source_;
  DType type_;
  std::function<double(double)> convert_;
  double missing_;
  std::shared_ptr<std::vector<uint8_t>> gaps_;
  std::vector<uint8_t> row_;
};

}  // namespace

PixelReader::PixelReader(std::unique_ptr<RasterReader> raster, const Depth& depth, const std::string& where)
    : type_(depth.type) {
  const RasterInfo given = raster->info();
  const bool is_shallow = !given.palette.empty() || given.type == SampleType::uint8;
  const auto converted = [&](std::function<double(double)> convert, double missing) {
    return std::make_unique<ConvertingReader>(std::move(raster), depth.type, std::move(convert), missing, gaps_);
  };
  if (depth.is_full()) {
    double factor = 1;
    if (is_shallow) {
      if (!depth.white)
        bad_input("the image has 8 bits, but the training data has values of more than 8 bits, on another scale");
      factor = *depth.white / 255;
      note_warning("8 bits at full depth", where,
                   fmt::format("the image has 8 bits and the training data more, so 255 is taken as {}", *depth.white));
      if (!given.palette.empty()) raster = as_bands(std::move(raster));
    }
    rows_ = converted([factor](double value) { return factor * value; }, depth.nodata.value_or(NAN));
  } else if (!is_shallow && depth.range) {
    rows_ = as_bands(
        converted([range = *depth.range](double value) { return to_level(value, range); }, depth.nodata.value_or(0)));
  } else if (!is_shallow && given.format != RasterFormat::png) {
    bad_input(
        "its values are {}, but the data set's images have 8 bits; pack the data set with --range BLACK,WHITE, or "
        "convert this file with gdal_translate -ot Byte -scale LOW HIGH",
        name_of(given.type));
  } else {
    if (!is_shallow)
      note_warning("16 bits in 8", where,
                   "the image has 16 bits and the data set 8, so 0 to 65535 is scaled to 0 to 255; for another range, "
                   "pack with --range BLACK,WHITE");
    if (given.nodata && given.palette.empty() && *given.nodata == std::clamp(std::floor(*given.nodata), 0.0, 255.0))
      raster = converted(std::identity(), *given.nodata);
    rows_ = as_bands(std::move(raster));
  }
}

void PixelReader::check_size() const {
  const auto [width, height] = info().size;
  if (int64_t{width} * height > kMaxImagePixels)
    bad_input("the image is {}x{}, over the limit of {} pixels; cut it into pieces", width, height, kMaxImagePixels);
}

Array PixelReader::read_whole(const std::function<void(int y)>& after_row) {
  check_size();
  const auto [width, height] = info().size;
  Array pixels = Array::zeros(type_, {height, width, info().bands});
  for (int y = 0; y < height; ++y) {
    read_row(&pixels.bytes[y * info().row_bytes()]);
    if (after_row) after_row(y);
  }
  return pixels;
}

}  // namespace lockstep
