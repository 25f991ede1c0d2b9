#include "lib/formats/image.h"

#include <string_view>

#include "lib/core/error.h"
#include "lib/formats/codecs.h"

namespace lockstep {
namespace {

bool is_jpeg(ByteView file) {
  const std::string_view start(reinterpret_cast<const char*>(file.data()), file.size());
  if (start.starts_with("\xff\xd8")) return true;
  if (start.starts_with("\x89PNG")) return false;
  if (file.empty()) bad_input("the file is empty");
  bad_input("not a JPEG or PNG image; convert it to one of those");
}

}  // namespace

Size image_size(ByteView file) {
  const Size size = is_jpeg(file) ? jpeg_size(file) : png_size(file);
  if (int64_t{size.width} * size.height > kMaxImagePixels) {
    bad_input("the image is {}x{}, over the limit of {} pixels", size.width, size.height, kMaxImagePixels);
  }
  return size;
}

Image decode_image(ByteView file, int channels) {
  const Size size = image_size(file);
  return decode_image_part(file, channels, {0, 0, size.width, size.height}, 1).image;
}

ImagePart decode_image_part(ByteView file, int channels, const Box& box, int max_shrink) {
  return is_jpeg(file) ? decode_jpeg(file, channels, box, max_shrink) : ImagePart{decode_png(file, channels)};
}

Size verify_image(ByteView file) {
  const Size size = image_size(file);
  decode_image_part(file, 1, {0, 0, size.width, size.height}, 8);
  return size;
}

}  // namespace lockstep
