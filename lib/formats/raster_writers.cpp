#include <png.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/formats/codecs.h"
#include "lib/formats/tiff_file.h"

namespace lockstep {
namespace {

class PngWriter : public RasterWriter {
 public:
  PngWriter(const Path& path, const RasterInfo& info) : path_(path), out_(path) {
    if (png_.info == nullptr) fail("cannot start libpng {}", PNG_LIBPNG_VER_STRING);
    call([&] {
      png_set_write_fn(png_.png, &unwritten_, on_write, [](png_structp) {});
      png_set_user_limits(png_.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_set_IHDR(
          png_.png, png_.info, info.size.width, info.size.height, 8 * static_cast<int>(size_of(info.type)),
          info.palette.empty() ? (info.bands == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB) : PNG_COLOR_TYPE_PALETTE,
          PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
      if (info.palette.empty()) {
        png_set_compression_level(png_.png, 1);  // A photograph gains little from more.
        png_set_filter(png_.png, 0, PNG_FILTER_SUB);
      } else {
        png_set_PLTE(png_.png, png_.info, reinterpret_cast<png_const_colorp>(info.palette.data()),
                     static_cast<int>(info.palette.size()));
      }
      png_write_info(png_.png, png_.info);
      png_set_swap(png_.png);  // PNG is big-endian.
    });
  }

  void write_row(const uint8_t* row) override {
    call([&] { png_write_row(png_.png, row); });
  }

  void commit() override {
    call([&] { png_write_end(png_.png, nullptr); });
    out_.commit();
  }

 private:
  struct Library {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    ~Library() { png_destroy_write_struct(&png, &info); }
  };

  /// Runs `action`, then writes its output. The write happens outside libpng, because exceptions must not cross C code.
  template <class Action>
  void call(const Action& action) {
    if (setjmp(png_jmpbuf(png_.png)) != 0) fail("libpng cannot write {}", path_.string());
    action();
    if (!unwritten_.empty()) out_.file().write(unwritten_);
    unwritten_.clear();
  }

  static void on_write(png_structp png, png_bytep bytes, size_t count) {
    auto& unwritten = *static_cast<std::vector<uint8_t>*>(png_get_io_ptr(png));
    unwritten.insert(unwritten.end(), bytes, bytes + count);
  }

  Path path_;
  AtomicFile out_;
  Library png_;
  std::vector<uint8_t> unwritten_;
};

class TiffWriter : public RasterWriter {
 public:
  TiffWriter(const Path& path, const RasterInfo& info)
      : path_(path),
        out_(path),
        file_(out_.file().path(), info.row_bytes() * info.size.height > INT32_MAX ? "w8" : "w"),
        row_(info.row_bytes()) {
    check(file_.is_open());
    std::array<std::array<uint16_t, 256>, 3> map{};
    for (size_t i = 0; i < info.palette.size(); ++i) {
      for (int band = 0; band < 3; ++band) map[band].at(i) = info.palette[i][band] * 257;
    }
    TIFFSetField(file_, TIFFTAG_IMAGEWIDTH, info.size.width);
    TIFFSetField(file_, TIFFTAG_IMAGELENGTH, info.size.height);
    TIFFSetField(file_, TIFFTAG_BITSPERSAMPLE, 8 * static_cast<int>(size_of(info.type)));
    TIFFSetField(file_, TIFFTAG_SAMPLESPERPIXEL, info.bands);
    TIFFSetField(file_, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    if (info.palette.empty()) {
      TIFFSetField(file_, TIFFTAG_PHOTOMETRIC, info.bands == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    } else {
      TIFFSetField(file_, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE);
      TIFFSetField(file_, TIFFTAG_COLORMAP, map[0].data(), map[1].data(), map[2].data());
    }
    TIFFSetField(file_, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    TIFFSetField(file_, TIFFTAG_ROWSPERSTRIP, 64);
    file_.set_georeferencing(info.georeferencing);
    if (info.nodata) file_.set_nodata(*info.nodata);
    check(file_.error().empty());
  }

  void write_row(const uint8_t* row) override {
    std::copy_n(row, row_.size(), row_.data());  // A copy, because libtiff may modify the row.
    check(TIFFWriteScanline(file_, row_.data(), y_++, 0) == 1);
  }

  void commit() override {
    check(TIFFFlush(file_) == 1);
    out_.commit();
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail("cannot write {}: {}", path_.string(), file_.error());
  }

  Path path_;
  AtomicFile out_;
  TiffFile file_;
  std::vector<uint8_t> row_;
  uint32_t y_ = 0;
};

}  // namespace

std::unique_ptr<RasterWriter> create_png(const Path& path, const RasterInfo& info) {
  return std::make_unique<PngWriter>(path, info);
}
std::unique_ptr<RasterWriter> create_tiff(const Path& path, const RasterInfo& info) {
  RasterInfo written = info;
  if (info.bands != 3 || !info.palette.empty()) written.bands = 1;
  return std::make_unique<TiffWriter>(path, written);
}

std::string encode_png(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.size.width),
                .height = static_cast<png_uint_32>(image.size.height),
                .format = image.channels == 1 ? png_uint_32{PNG_FORMAT_GRAY} : png_uint_32{PNG_FORMAT_RGB},
                .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels.data(), 0, nullptr) == 0)
    bad_input("libpng cannot encode an image of {}x{} pixels: {}", image.size.width, image.size.height, png.message);
  bytes.resize(size);
  return bytes;
}

void write_png(const Path& path, const Image& image) {
  PngWriter out(path, {RasterFormat::png, image.size, image.channels});
  for (int y = 0; y < image.size.height; ++y) out.write_row(image.row(y));
  out.commit();
}

}  // namespace lockstep
