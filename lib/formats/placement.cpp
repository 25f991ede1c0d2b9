// Which way up an image is, and where it lies on the ground.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "lib/core/error.h"
#include "lib/formats/codecs.h"
#include "lib/formats/number_type.h"

namespace lockstep {
namespace {

class TurnedReader : public RasterReader {
 public:
  explicit TurnedReader(std::unique_ptr<RasterReader> source) : source_(std::move(source)) {
    info_ = source_->info();
    if (int64_t{info_.size.width} * info_.size.height > kMaxImagePixels)
      bad_input("the image has the orientation {}, and is too large to be turned; save it upright", info_.orientation);
    if (info_.orientation >= 5) std::swap(info_.size.width, info_.size.height);
    info_.orientation = 1;
  }

  void read_row(uint8_t* row) override {
    const RasterInfo& stored = source_->info();
    for (int y = 0; y_ == 0 && y < stored.size.height; ++y) {
      pixels_.resize((y + 1) * stored.row_bytes());
      source_->read_row(&pixels_[y * stored.row_bytes()]);
    }
    const int way = stored.orientation;
    const bool reverses_columns = way == 2 || way == 3 || way == 7 || way == 8;
    const bool reverses_rows = way == 3 || way == 4 || way == 6 || way == 7;
    const size_t pixel_bytes = stored.row_bytes() / stored.size.width;
    for (int x = 0; x < info_.size.width; ++x, row += pixel_bytes) {
      const auto [across, down] = way >= 5 ? std::pair(y_, x) : std::pair(x, y_);
      const size_t column = reverses_columns ? stored.size.width - 1 - across : across;
      const size_t line = reverses_rows ? stored.size.height - 1 - down : down;
      std::memcpy(row, &pixels_[line * stored.row_bytes() + column * pixel_bytes], pixel_bytes);
    }
    ++y_;
  }

 private:
  std::unique_ptr<RasterReader> source_;
  std::vector<uint8_t> pixels_;
  int y_ = 0;
};

template <class Value>
std::vector<Value> geo_values(const RasterInfo& info, uint32_t tag) {
  const auto found = std::ranges::find(info.georeferencing, tag, &GeoTag::tag);
  std::vector<Value> values(found == info.georeferencing.end() ? 0 : found->bytes.size() / sizeof(Value));
  if (!values.empty()) std::memcpy(values.data(), found->bytes.data(), values.size() * sizeof(Value));
  return values;
}

using Place = std::array<double, 2>;

/// The place on the ground of a point in the image, where (0, 0) is the upper left corner of the first pixel.
std::optional<Place> on_the_ground(const RasterInfo& info, double x, double y) {
  constexpr uint16_t kRasterTypeKey = 1025;
  constexpr uint16_t kPixelIsPoint = 2;
  const auto keys = geo_values<uint16_t>(info, 34735);
  for (size_t i = 4; i + 3 < keys.size(); i += 4) {
    if (keys[i] == kRasterTypeKey && keys[i + 3] == kPixelIsPoint) std::tie(x, y) = std::pair(x - 0.5, y - 0.5);
  }
  if (const auto m = geo_values<double>(info, 34264); m.size() >= 8)
    return Place{m[0] * x + m[1] * y + m[3], m[4] * x + m[5] * y + m[7]};
  const auto scale = geo_values<double>(info, 33550);
  const auto tie = geo_values<double>(info, 33922);
  if (scale.size() < 2 || tie.size() < 6) return std::nullopt;
  return Place{tie[3] + (x - tie[0]) * scale[0], tie[4] - (y - tie[1]) * scale[1]};
}

}  // namespace

int exif_orientation(ByteView exif) {
  constexpr double kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t place, int64_t size) {
    return place + size <= exif.size() ? NumberType{'u', size, exif[0] == 'M'}.read(&exif[place]) : 0;
  };
  const auto directory = static_cast<size_t>(number(4, 4));
  for (size_t i = 0; static_cast<double>(i) < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const auto value = static_cast<int>(number(entry + 8, 2));
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

std::unique_ptr<RasterReader> upright(std::unique_ptr<RasterReader> raster) {
  return raster->info().orientation == 1 ? std::move(raster) : std::make_unique<TurnedReader>(std::move(raster));
}

std::optional<int> epsg_code(const RasterInfo& info) {
  constexpr uint16_t kUserDefined = 32767;
  const auto keys = geo_values<uint16_t>(info, 34735);
  for (const uint16_t wanted : {/*projected*/ 3072, /*geographic*/ 2048}) {
    for (size_t i = 4; i + 3 < keys.size(); i += 4) {
      if (keys[i] == wanted) return keys[i + 3] < kUserDefined ? std::optional<int>(keys[i + 3]) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<double> pixels_apart(const RasterInfo& first, const RasterInfo& second) {
  const auto origin = on_the_ground(first, 0, 0);
  if (!origin || !on_the_ground(second, 0, 0)) return std::nullopt;
  const auto distance = [](const Place& a, const Place& b) { return std::hypot(a[0] - b[0], a[1] - b[1]); };
  double farthest = 0;
  for (const int x : {0, first.size.width}) {
    for (const int y : {0, first.size.height})
      farthest = std::max(farthest, distance(on_the_ground(first, x, y).value(), on_the_ground(second, x, y).value()));
  }
  return farthest / distance(*origin, on_the_ground(first, 1, 0).value());
}

}  // namespace lockstep
