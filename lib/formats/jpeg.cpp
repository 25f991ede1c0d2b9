#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

#include <jpeglib.h>  // Needs <cstdio> first.

#include <jerror.h>

#include "lib/core/error.h"
#include "lib/core/mapped_file.h"
#include "lib/formats/codecs.h"
#include "lib/formats/jpeg_huffman.h"

namespace lockstep {
namespace {

// The first members of libjpeg-turbo's private entropy decoder struct. Not every package ships the header that defines
// it, so with later major versions we keep libjpeg's own decoder.
struct EntropyStage {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_unit)(j_decompress_ptr, JBLOCKROW*);
};
constexpr bool kKnowsEntropyStage = LIBJPEG_TURBO_VERSION_NUMBER < 4'000'000;

class Decompressor {
 public:
  explicit Decompressor(ByteView file) : file_(file) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
  }
  ~Decompressor() { jpeg_destroy_decompress(&info_); }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  jpeg_decompress_struct& read_header(bool keeps_exif = false) {
    call([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, file_.data(), file_.size());
      if (keeps_exif) jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    return info_;
  }

  /// Switches to our Huffman decoder for the given output columns, if it supports this file. Call it before any line is
  /// read or skipped.
  void use_own_huffman_decoder(JDIMENSION left, JDIMENSION width) {
    if (kKnowsEntropyStage) huffman_ = HuffmanDecoder::for_scan(info_);
    if (!huffman_) return;
    huffman_->keep_columns(info_, left, width);
    reinterpret_cast<EntropyStage*>(info_.entropy)->decode_unit = [](j_decompress_ptr info,
                                                                     JBLOCKROW* blocks) -> boolean {
      static_cast<Decompressor*>(info->client_data)->huffman_->next_unit(blocks);
      return TRUE;
    };
  }
  bool own_decoder_has_failed() const { return huffman_ && huffman_->has_failed(); }

  /// libjpeg reports errors by a long jump, so `action` must not own anything with a destructor.
  template <class Action>
  void call(const Action& action) {
    if (setjmp(jump_) != 0) bad_input("broken JPEG: {}", message_.data());
    action();
  }

 private:
  static void on_error(j_common_ptr info) {
    auto* self = static_cast<Decompressor*>(info->client_data);
    info->err->format_message(info, self->message_.data());
    std::longjmp(self->jump_, 1);
  }

  // libjpeg only warns when data is missing, and paints the rest grey.
  static void on_message(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    const bool loses_pixels =
        code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC;
    if (level < 0 && loses_pixels) on_error(info);
  }

  ByteView file_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::unique_ptr<HuffmanDecoder> huffman_;
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

// JPEG files hold inverted inks, as Photoshop writes them.
Image from_cmyk(const Image& inks, int channels) {
  Image image(inks.size, channels);
  uint8_t* out = image.pixels.data();
  for (size_t at = 0; at < inks.pixels.size(); at += 4) {
    const auto light = [&](int ink) {
      return static_cast<uint8_t>((inks.pixels[at + ink] * inks.pixels[at + 3] + 127) / 255);
    };
    if (channels == 1) {
      *out++ = to_grey(light(0), light(1), light(2));
    } else {
      for (int ink = 0; ink < 3; ++ink) *out++ = light(ink);
    }
  }
  return image;
}

class JpegRows : public RasterReader {
 public:
  explicit JpegRows(const Path& path)
      : file_(path), jpeg_(file_.bytes()), state_(jpeg_.read_header(/*keeps_exif=*/true)) {
    const int channels = state_.num_components;
    state_.out_color_space = channels == 4 ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    info_ = {RasterFormat::jpeg,
             {static_cast<int>(state_.image_width), static_cast<int>(state_.image_height)},
             channels == 1 ? 1 : 3};
    constexpr std::string_view kExif("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      const ByteView bytes(marker->data, marker->data_length);
      if (bytes.size() > kExif.size() && std::ranges::equal(bytes.first(kExif.size()), kExif))
        info_.orientation = exif_orientation(bytes.subspan(kExif.size()));
    }
    if (channels == 4) inks_ = Image({info_.size.width, 1}, 4);
  }

  void read_row(uint8_t* row) override {
    JSAMPROW place = inks_.pixels.empty() ? row : inks_.row(0);
    jpeg_.call([&] {
      if (state_.output_scanline == 0) jpeg_start_decompress(&state_);
      jpeg_read_scanlines(&state_, &place, 1);
    });
    if (!inks_.pixels.empty()) std::ranges::copy(from_cmyk(inks_, 3).pixels, row);
  }

 private:
  MappedFile file_;
  Decompressor jpeg_;
  jpeg_decompress_struct& state_;
  Image inks_;
};

}  // namespace

std::unique_ptr<RasterReader> open_jpeg(const Path& path) { return std::make_unique<JpegRows>(path); }

Size jpeg_size(ByteView file) {
  Decompressor jpeg(file);
  const auto& info = jpeg.read_header();
  return {static_cast<int>(info.image_width), static_cast<int>(info.image_height)};
}

ImagePart decode_jpeg(ByteView file, int channels, const Box& box, int max_shrink, JpegEntropy entropy) {
  Decompressor jpeg(file);
  auto& info = jpeg.read_header();
  const bool cmyk = info.num_components == 4;
  // Only these factors have SIMD inverse transforms.
  const int shrink = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(max_shrink, 1, 8))));
  info.out_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  if (cmyk) info.out_color_space = JCS_CMYK;
  info.scale_num = 1;
  info.scale_denom = shrink;
  jpeg.call([&] { jpeg_start_decompress(&info); });

  // Chroma is interpolated without its neighbours at the sides of a crop, so keep those away from the box.
  constexpr int kMargin = 2;
  JDIMENSION left = std::max(0, box.x / shrink - kMargin);
  JDIMENSION width = std::min<int64_t>(info.output_width, divide_up(box.x + box.width, shrink) + kMargin) - left;
  const int top = box.y / shrink;
  const int height =
      static_cast<int>(std::min<int64_t>(info.output_height, divide_up(box.y + box.height, shrink))) - top;
  jpeg.call([&] { jpeg_crop_scanline(&info, &left, &width); });
  if (entropy == JpegEntropy::fastest) jpeg.use_own_huffman_decoder(left, width);
  if (top > 0) jpeg.call([&] { jpeg_skip_scanlines(&info, top); });

  Image image({static_cast<int>(width), height}, info.output_components);
  std::vector<JSAMPROW> rows(height);
  for (int y = 0; y < height; ++y) rows[y] = image.row(y);
  jpeg.call([&] {
    for (JDIMENSION done = 0; done < rows.size();) done += jpeg_read_scanlines(&info, &rows[done], height - done);
  });
  // Decode a damaged file again with libjpeg, which decides whether that is an error.
  if (jpeg.own_decoder_has_failed()) return decode_jpeg(file, channels, box, max_shrink, JpegEntropy::libjpeg);
  return {cmyk ? from_cmyk(image, channels) : std::move(image), static_cast<int>(left), top, shrink};
}

}  // namespace lockstep
