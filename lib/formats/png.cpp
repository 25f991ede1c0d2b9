#include <png.h>

#include <algorithm>
#include <string>

#include "lib/core/error.h"
#include "lib/core/mapped_file.h"
#include "lib/formats/codecs.h"

namespace lockstep {
namespace {

class PngReader {
 public:
  explicit PngReader(ByteView file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) fail("cannot start libpng {}", PNG_LIBPNG_VER_STRING);
    png_set_read_fn(png_, this, on_read);
  }
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Size read_header() {
    call([&] { png_read_info(png_, info_); });
    return {static_cast<int>(png_get_image_width(png_, info_)), static_cast<int>(png_get_image_height(png_, info_))};
  }

  Image read_rgb() {
    Image image(read_header(), 3);
    std::vector<png_bytep> rows(image.size.height);
    for (int y = 0; y < image.size.height; ++y) rows[y] = image.row(y);
    call([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      png_read_image(png_, rows.data());
    });
    return image;
  }

  /// Prepares to read the stored values without conversion. Grey of fewer than 8 bits gets a palette of its levels.
  RasterInfo start_rows() {
    RasterInfo raster{RasterFormat::png, read_header(), png_get_channels(png_, info_)};
    const int bits = png_get_bit_depth(png_, info_);
    if (bits == 16) raster.type = SampleType::uint16;
    png_uint_32 exif_bytes = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &exif_bytes, &exif) != 0)
      raster.orientation = exif_orientation({exif, exif_bytes});
    png_colorp colours = nullptr;
    int count = 0;
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) png_get_PLTE(png_, info_, &colours, &count);
    for (const png_color& colour : std::span(colours, count))
      raster.palette.push_back({colour.red, colour.green, colour.blue});
    for (int i = 0; count == 0 && bits < 8 && i < 1 << bits; ++i)
      raster.palette.emplace_back().fill(i * 255 / ((1 << bits) - 1));
    call([&] {
      png_set_packing(png_);
      png_set_swap(png_);
      passes_ = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    return raster;
  }

  int passes() const { return passes_; }

  void read_row(uint8_t* row) {
    call([&] { png_read_row(png_, row, nullptr); });
  }

 private:
  /// libpng reports errors by a long jump, so `action` must not own anything with a destructor.
  template <class Action>
  void call(const Action& action) {
    if (setjmp(png_jmpbuf(png_)) != 0) bad_input("broken PNG: {}", message_);
    action();
  }

  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    ByteView& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file ends early");
    std::copy_n(unread.begin(), count, out);
    unread = unread.subspan(count);
  }

  ByteView unread_;
  std::string message_;
  png_structp png_;
  png_infop info_;
  int passes_ = 1;
};

class PngRows : public RasterReader {
 public:
  explicit PngRows(const Path& path) : file_(path), png_(file_.bytes()) { info_ = png_.start_rows(); }

  void read_row(uint8_t* row) override {
    if (png_.passes() == 1) return png_.read_row(row);
    if (whole_.empty()) read_interlaced();
    std::copy_n(&whole_[y_++ * info_.row_bytes()], info_.row_bytes(), row);
  }

 private:
  void read_interlaced() {
    if (int64_t{info_.size.width} * info_.size.height > kMaxImagePixels) {
      bad_input("an interlaced PNG must be read whole, and this one is too large; save it without interlacing");
    }
    whole_.resize(info_.row_bytes() * info_.size.height);
    for (int pass = 0; pass < png_.passes(); ++pass) {
      for (int y = 0; y < info_.size.height; ++y) png_.read_row(&whole_[y * info_.row_bytes()]);
    }
  }

  MappedFile file_;
  PngReader png_;
  std::vector<uint8_t> whole_;
  size_t y_ = 0;
};

}  // namespace

std::unique_ptr<RasterReader> open_png(const Path& path) { return std::make_unique<PngRows>(path); }

Size png_size(ByteView file) { return PngReader(file).read_header(); }

Image decode_png(ByteView file, int channels) {
  Image rgb = PngReader(file).read_rgb();
  if (channels == 3) return rgb;
  Image grey(rgb.size, 1);
  for (size_t i = 0; i < grey.pixels.size(); ++i) {
    grey.pixels[i] = to_grey(rgb.pixels[3 * i], rgb.pixels[3 * i + 1], rgb.pixels[3 * i + 2]);
  }
  return grey;
}

}  // namespace lockstep
