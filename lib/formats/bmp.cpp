// Windows bitmaps without compression, with a palette or with 8 bits for each colour.

#include <algorithm>
#include <bit>

#include "lib/core/error.h"
#include "lib/core/mapped_file.h"
#include "lib/formats/codecs.h"
#include "lib/formats/number_type.h"

namespace lockstep {
namespace {

class BmpReader : public RasterReader {
 public:
  explicit BmpReader(const Path& path) : file_(path), bits_(field(28, 2)), start_(field(10, 4)) {
    constexpr int64_t kFileHeader = 14;
    constexpr int64_t kWithBitMasks = 3;
    const int64_t header = field(kFileHeader, 4);
    const int64_t width = field(18, 4, 'i');
    const int64_t height = field(22, 4, 'i');
    const int64_t compression = field(30, 4);
    const bool is_plain = compression == 0 || (compression == kWithBitMasks && bits_ == 32);
    if (header < 40 || !is_plain || (bits_ != 1 && bits_ != 4 && bits_ != 8 && bits_ != 24 && bits_ != 32))
      bad_input("BMPs with compression, with 16 bits or with an OS/2 header are not supported; save it as a PNG");
    stride_ = round_up(width * bits_, 32) / 8;
    if (width < 1 || height == 0 || std::max(width, std::abs(height)) > 1 << 28 ||
        start_ + stride_ * std::abs(height) > std::ssize(file_.bytes()))
      bad_input("broken BMP: the file is too short for {}x{} pixels", width, std::abs(height));
    is_bottom_up_ = height > 0;
    info_ = {RasterFormat::bmp, {static_cast<int>(width), static_cast<int>(std::abs(height))}, bits_ <= 8 ? 1 : 3};
    for (int64_t band = 0; compression == kWithBitMasks && band < 3; ++band)
      byte_of_band_[band] = std::min(std::countr_zero(static_cast<uint32_t>(field(54 + 4 * band, 4))) / 8, 3);
    const int64_t colours =
        bits_ > 8 ? 0 : std::min<int64_t>(field(46, 4) > 0 ? field(46, 4) : 256, int64_t{1} << bits_);
    for (int64_t place = kFileHeader + header; std::ssize(info_.palette) < colours; place += 4)
      info_.palette.push_back({uint8_t(field(place + 2, 1)), uint8_t(field(place + 1, 1)), uint8_t(field(place, 1))});
  }

  void read_row(uint8_t* row) override {
    const uint8_t* const stored = &file_.bytes()[start_ + stride_ * (is_bottom_up_ ? info_.size.height - 1 - y_ : y_)];
    ++y_;
    for (int64_t x = 0; x < info_.size.width; ++x) {
      if (bits_ <= 8) {
        *row++ = stored[x * bits_ / 8] >> (8 - bits_ - x * bits_ % 8) & ((1 << bits_) - 1);
      } else {
        for (const int byte : byte_of_band_) *row++ = stored[x * bits_ / 8 + byte];
      }
    }
  }

 private:
  int64_t field(int64_t place, int64_t size, char kind = 'u') const {
    if (place + size > std::ssize(file_.bytes())) bad_input("broken BMP: the file ends within its header");
    return static_cast<int64_t>(NumberType{kind, size}.read(&file_.bytes()[place]));
  }

  MappedFile file_;
  int64_t bits_;
  int64_t start_;
  int64_t stride_ = 0;
  bool is_bottom_up_ = true;
  std::array<int, 3> byte_of_band_{2, 1, 0};
  int64_t y_ = 0;
};

}  // namespace

std::unique_ptr<RasterReader> open_bmp(const Path& path) { return std::make_unique<BmpReader>(path); }

}  // namespace lockstep
