#include "lib/core/random.h"
#include "lib/formats/codecs.h"
#include "lib/formats/jpeg_huffman.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

/// Flat, smooth and noisy parts, in any sampling and quality, with the standard Huffman tables or its own.
std::vector<uint8_t> random_jpeg(Size size, Random& random) {
  Image image(size, random.chance(0.2) ? 1 : 3);
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    const size_t part = i % image.row_bytes() / 40 % 3;
    image.pixels[i] =
        static_cast<uint8_t>(part == 0 ? 77 : i / image.row_bytes() * 3 + random.below(part == 1 ? 9 : 256));
  }
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &bytes, &length);
  info.image_width = size.width;
  info.image_height = size.height;
  info.input_components = image.channels;
  info.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, random.chance(0.3) ? 100 : static_cast<int>(5 + random.below(95)), TRUE);
  info.comp_info[0].h_samp_factor = 1 << random.below(3);
  info.comp_info[0].v_samp_factor = 1 << random.below(2);
  info.optimize_coding = random.chance(0.5) ? TRUE : FALSE;
  info.restart_interval = random.chance(0.05) ? 3 : 0;
  jpeg_start_compress(&info, TRUE);
  for (int y = 0; y < size.height; ++y) {
    JSAMPROW row = image.row(y);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::vector<uint8_t> file(bytes, bytes + length);
  std::free(bytes);
  return file;
}

TEST_CASE("our Huffman decoder gives libjpeg's pixels, and for a damaged file its verdict") {
  int refusals = 0;
  for (int key = 0; key < 3000; ++key) {
    CAPTURE(key);
    Random random(make_key(key));
    const auto up_to = [&](int most) { return static_cast<int>(1 + random.below(most)); };
    const Size size{up_to(150), up_to(90)};
    std::vector<uint8_t> file = random_jpeg(size, random);
    if (key % 3 == 1) file[file.size() - up_to(static_cast<int>(file.size() / 4))] ^= up_to(255);
    if (key % 9 == 2) file.erase(file.end() - 2 - up_to(40), file.end() - 2);

    Box box{.width = up_to(size.width), .height = up_to(size.height)};
    box.x = up_to(size.width - box.width + 1) - 1;
    box.y = up_to(size.height - box.height + 1) - 1;
    const int channels = random.chance(0.2) ? 1 : 3;
    const int shrink = 1 << random.below(4);
    const auto decode = [&](JpegEntropy entropy) {
      try {
        return decode_jpeg(file, channels, box, shrink, entropy).image.pixels;
      } catch (const InputError&) {
        return std::vector<uint8_t>();
      }
    };
    const std::vector<uint8_t> expected = decode(JpegEntropy::libjpeg);
    CHECK((decode(JpegEntropy::fastest) == expected));
    refusals += expected.empty() ? 1 : 0;
  }
  CHECK((refusals > 50 && refusals < 1000));
}

}  // namespace
}  // namespace lockstep::test
