#include <algorithm>
#include <map>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/formats/codecs.h"
#include "lib/formats/tiff_file.h"

namespace lockstep {
namespace {

constexpr int64_t kMostBufferedBytes = int64_t{1} << 32;

/// The images that follow the first may also be its overviews or its transparency mask.
bool has_second_page(const Path& path, uint32_t width, uint32_t height) {
  const TiffFile file(path, "rm");
  if (!file.is_open() || TIFFReadDirectory(file) != 1) return false;
  const auto field = [&](uint32_t tag) {
    uint32_t value = 0;
    TIFFGetFieldDefaulted(file, tag, &value);
    return value;
  };
  return field(TIFFTAG_IMAGEWIDTH) == width && field(TIFFTAG_IMAGELENGTH) == height &&
         (field(TIFFTAG_SUBFILETYPE) & FILETYPE_MASK) == 0;
}

class TiffReader : public RasterReader {
 public:
  // The file is not memory-mapped, so that data already read does not stay resident.
  explicit TiffReader(const Path& path) : file_(path, "rm") {
    if (!file_.is_open()) bad_input("broken TIFF: {}", file_.error());
    const auto width = field<uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = field<uint32_t>(TIFFTAG_IMAGELENGTH);
    if (std::min(width, height) == 0 || std::max(width, height) > 1 << 30)
      bad_input("the TIFF is {}x{} pixels, but each side must be from 1 to 2^30", width, height);
    bits_ = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    info_ = {RasterFormat::tiff,
             {static_cast<int>(width), static_cast<int>(height)},
             field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)};
    info_.type = sample_type();
    check_features();
    if (TIFFLastDirectory(file_) == 0 && has_second_page(path, width, height)) {
      note_warning("pages of a TIFF", path,
                   "it has several pages, and only the first is read; to use them as bands, save them as one page, as "
                   "tifffile does with planarconfig='separate'");
    }
    info_.georeferencing = file_.georeferencing();
    info_.nodata = file_.nodata();
    // Georeferencing describes the stored rows, and GDAL shows those.
    if (info_.georeferencing.empty()) info_.orientation = std::clamp<int>(field<uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
    if (field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_PALETTE) read_palette();

    planes_ = field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? info_.bands : 1;
    if (TIFFIsTiled(file_) != 0) {
      block_ = {field<uint32_t>(TIFFTAG_TILEWIDTH), field<uint32_t>(TIFFTAG_TILELENGTH)};
    } else {
      // One strip may be the whole image, so read by row if possible. Separate planes must be read by strip, because
      // alternating between them by row would decode the strips repeatedly.
      block_ = {width, planes_ > 1 ? std::min(height, field<uint32_t>(TIFFTAG_ROWSPERSTRIP)) : 1};
    }
    const double pixels =
        static_cast<double>(std::max<int64_t>(width, block_.width)) * static_cast<double>(block_.height);
    if (pixels == 0 || pixels * info_.bands * static_cast<double>(size_of(info_.type)) > kMostBufferedBytes) {
      bad_input("the TIFF has blocks of {}x{} pixels; gdal_translate -co TILED=YES makes smaller ones", block_.width,
                block_.height);
    }
  }

  void read_row(uint8_t* row) override {
    if (y_ % block_.height == 0) read_blocks();
    std::copy_n(&rows_[y_++ % block_.height * info_.row_bytes()], info_.row_bytes(), row);
  }

 private:
  template <class Value>
  Value field(uint32_t tag) const {
    Value value = 0;
    TIFFGetFieldDefaulted(file_, tag, &value);
    return value;
  }

  SampleType sample_type() const {
    using enum SampleType;
    static const std::map<std::pair<int, int>, SampleType> types = {
        {{SAMPLEFORMAT_UINT, 8}, uint8},      {{SAMPLEFORMAT_INT, 8}, int8},       {{SAMPLEFORMAT_UINT, 16}, uint16},
        {{SAMPLEFORMAT_INT, 16}, int16},      {{SAMPLEFORMAT_UINT, 32}, uint32},   {{SAMPLEFORMAT_INT, 32}, int32},
        {{SAMPLEFORMAT_IEEEFP, 32}, float32}, {{SAMPLEFORMAT_IEEEFP, 64}, float64}};
    const int format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    const bool is_packed = format == SAMPLEFORMAT_UINT && info_.bands == 1 && (bits_ == 1 || bits_ == 2 || bits_ == 4);
    const auto type = types.find({format, is_packed ? 8 : bits_});
    if (type != types.end()) return type->second;
    const char* kind = format == SAMPLEFORMAT_IEEEFP  ? "floating-point"
                       : format < SAMPLEFORMAT_IEEEFP ? "integer"
                                                      : "complex or untyped";
    bad_input("TIFFs with {}-bit {} samples are not supported", bits_, kind);
  }

  void check_features() const {
    const auto compression = field<uint16_t>(TIFFTAG_COMPRESSION);
    if (TIFFIsCODECConfigured(compression) == 0 || compression == COMPRESSION_OJPEG) {
      const TIFFCodec* codec = TIFFFindCODEC(compression);
      bad_input("TIFF compression {} ({}) is not supported", compression, codec != nullptr ? codec->name : "unknown");
    }
    const auto colours = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    if (colours == PHOTOMETRIC_YCBCR && compression == COMPRESSION_JPEG &&
        field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG) {
      TIFFSetField(file_, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    } else if (colours > PHOTOMETRIC_MASK) {
      const char* name = colours == PHOTOMETRIC_SEPARATED ? "CMYK"
                         : colours == PHOTOMETRIC_YCBCR   ? "YCbCr without JPEG"
                                                          : "Lab, raw or logarithmic";
      bad_input("TIFFs in the colour space {} ({}) are not supported", colours, name);
    }
    if (field<uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) bad_input("TIFFs that hold a volume are not supported");
  }

  void read_palette() {
    std::array<const uint16_t*, 3> map{};
    if (info_.bands != 1 || bits_ > 16 || TIFFGetField(file_, TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]) != 1) {
      bad_input("TIFFs with a palette and {} bands of {} bits are not supported", info_.bands, bits_);
    }
    info_.palette.resize(size_t{1} << bits_);
    // The values should have 16 bits, but some writers give 8.
    const auto is_wide = [&](const uint16_t* values) {
      return *std::max_element(values, values + info_.palette.size()) > 255;
    };
    const int shift = std::ranges::any_of(map, is_wide) ? 8 : 0;
    for (size_t i = 0; i < info_.palette.size(); ++i) {
      for (int band = 0; band < 3; ++band) info_.palette[i][band] = map[band][i] >> shift;
    }
  }

  /// Decodes all tiles or strips that overlap the next row.
  void read_blocks() {
    const int64_t rows = std::min<int64_t>(block_.height, info_.size.height - y_);
    const size_t piece = size_of(info_.type) * info_.bands / planes_;  // One pixel of one plane.
    const size_t stride = divide_up(block_.width * (info_.bands / planes_) * bits_, 8);
    rows_.resize(rows * info_.row_bytes());
    decoded_.resize(block_.height * stride);
    for (int plane = 0; plane < planes_; ++plane) {
      for (int64_t left = 0; left < info_.size.width; left += block_.width) {
        decode(left, plane, rows * stride);
        const int64_t pixels = std::min<int64_t>(block_.width, info_.size.width - left);
        for (int64_t y = 0; y < rows; ++y) {
          scatter(&decoded_[y * stride], pixels, piece,
                  &rows_[y * info_.row_bytes() + (left * planes_ + plane) * piece]);
        }
      }
    }
  }

  void decode(uint32_t left, uint16_t plane, size_t needed_bytes) {
    const bool is_tiled = TIFFIsTiled(file_) != 0;
    const uint32_t block = is_tiled ? TIFFComputeTile(file_, left, y_, 0, plane) : TIFFComputeStrip(file_, y_, plane);
    const auto room = static_cast<tmsize_t>(decoded_.size());
    tmsize_t got = room;
    if (TIFFGetStrileByteCount(file_, block) == 0) {
      bad_input(
          "the TIFF has no data at row {}: it is unfinished or sparse; gdal_translate rewrites a sparse file in full",
          y_);
    }
    if (is_tiled) {
      got = TIFFReadEncodedTile(file_, block, decoded_.data(), room);
    } else if (planes_ > 1) {
      got = TIFFReadEncodedStrip(file_, block, decoded_.data(), room);
    } else if (TIFFScanlineSize(file_) != room || TIFFReadScanline(file_, decoded_.data(), y_, 0) != 1) {
      got = 0;
    }
    if (got < static_cast<tmsize_t>(needed_bytes) || !file_.error().empty())
      bad_input("broken TIFF at row {}: {}", y_, file_.error());
  }

  void scatter(const uint8_t* from, int64_t pixels, size_t piece, uint8_t* to) const {
    if (bits_ < 8) {
      for (int64_t x = 0; x < pixels; ++x)
        to[x] = from[x * bits_ / 8] >> (8 - bits_ - x * bits_ % 8) & ((1 << bits_) - 1);
    } else if (planes_ == 1) {
      std::copy_n(from, pixels * piece, to);
    } else {
      for (int64_t x = 0; x < pixels; ++x) std::copy_n(from + x * piece, piece, to + x * planes_ * piece);
    }
  }

  TiffFile file_;
  int bits_ = 0;
  int planes_ = 1;
  struct {
    int64_t width;
    int64_t height;
  } block_{};
  uint32_t y_ = 0;
  std::vector<uint8_t> decoded_;
  std::vector<uint8_t> rows_;
};

}  // namespace

std::unique_ptr<RasterReader> open_tiff(const Path& path) { return std::make_unique<TiffReader>(path); }

}  // namespace lockstep
