#include "lib/data/pixel_reader.h"

#include <algorithm>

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
    // The tag is written in decimal, where it differs from the float32 that the pixels hold.
    if (info_.nodata && is_floating(info_.type))
      tolerance_ =
          std::isfinite(*info_.nodata) ? (std::abs(*info_.nodata) > 1e30 ? 1e-5 : 1e-7) * std::abs(*info_.nodata) : 0;
    if (info_.format == RasterFormat::png && info_.bands % 2 == 0) --info_.bands;
    info_.type = sample_type_of(type);
  }

  void read_row(uint8_t* row) override {
    const RasterInfo& given = source_->info();
    const double nodata = given.nodata.value_or(NAN);
    source_->read_row(row_.data());
    for (size_t x = 0; x < static_cast<size_t>(info_.size.width); ++x) {
      int missing = 0;
      for (int band = 0; band < info_.bands; ++band) {
        const double value = sample_at(row_.data(), x * given.bands + band, given.type);
        const bool is_missing = !std::isfinite(value) || std::abs(value - nodata) <= tolerance_;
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
  double tolerance_ = 0;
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
    if (given.nodata && !depth.nodata && depth.type != DType::float32)
      bad_input(
          "it declares nodata={}, but the training split has no nodata value; pack all splits again with one command",
          *given.nodata);
    rows_ = converted([factor](double value) { return factor * value; }, depth.nodata.value_or(NAN));
  } else if (!is_shallow && depth.range) {
    // If the level 0 marks missing values, no other value may get it.
    const auto scale = [range = *depth.range, darkest = depth.nodata == 0 ? 1 : 0](double value) {
      return std::max<int>(to_level(value, range), darkest);
    };
    rows_ = as_bands(converted(scale, depth.nodata.value_or(0)));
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

void note_if_other_type(const RasterInfo& file, const Depth& trained, const std::string& where) {
  if (!trained.is_full() || trained.type == DType::float32 || file.type == SampleType::uint8 ||
      file.type == sample_type_of(trained.type))
    return;
  note_warning("other type", where,
               fmt::format("its values are {}, but the training data's are {}; check that both are on the same scale",
                           name_of(file.type), name_of(trained.type)));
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
