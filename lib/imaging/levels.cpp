#include "lib/imaging/levels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace lockstep {
namespace {

constexpr int kLevels = 256;
using Histogram = std::array<int64_t, kLevels>;
using Table = std::array<uint8_t, kLevels>;

/// Passes each channel through the table that `make_table` derives from its histogram and its lowest and highest level.
/// A channel with only one level stays as it is.
template <class MakeTable>
void map_channels(Image& image, const MakeTable& make_table) {
  const size_t step = image.channels;
  uint8_t* const end = image.pixels.data() + image.pixels.size();
  for (size_t channel = 0; channel < step; ++channel) {
    uint8_t* const values = image.pixels.data() + channel;
    const size_t count = end - values;
    Histogram counts{};
    for (size_t i = 0; i < count; i += step) ++counts[values[i]];
    int low = 0;
    int high = kLevels - 1;
    while (counts[low] == 0) ++low;
    while (counts[high] == 0) --high;
    if (low == high) continue;
    const Table table = make_table(counts, low, high);
    for (size_t i = 0; i < count; i += step) values[i] = table[values[i]];
  }
}

}  // namespace

void posterize(Image& image, int bits) {
  const auto kept = static_cast<uint8_t>(0xFF00 >> bits);
  for (uint8_t& value : image.pixels) value &= kept;
}

void solarize(Image& image, double threshold) {
  const auto least = static_cast<uint8_t>(std::ceil(threshold));
  for (uint8_t& value : image.pixels) value = value >= least ? 255 - value : value;
}

void stretch_contrast(Image& image) {
  map_channels(image, [](const Histogram& /*counts*/, int low, int high) {
    Table table{};
    for (int level = low; level <= high; ++level)
      table[level] = static_cast<uint8_t>((level - low) * 255 / (high - low));
    return table;
  });
}

void equalize(Image& image) {
  map_channels(image, [](const Histogram& counts, int /*low*/, int high) {
    const int64_t per_level = std::reduce(counts.begin(), counts.begin() + high) / 255;
    Table table{};
    int64_t below = per_level / 2;
    for (int level = 0; level <= high; below += counts[level++])
      table[level] = static_cast<uint8_t>(per_level == 0 ? level : std::min<int64_t>(below / per_level, 255));
    return table;
  });
}

void change_sharpness(Image& image, float factor) {
  if (image.size.width <= 2) return;
  const Image source = image;
  const size_t step = image.channels;
  const size_t length = image.row_bytes();
  std::vector<uint16_t> columns(length);
  for (int y = 1; y + 1 < image.size.height; ++y) {
    const uint8_t* const middle = source.row(y);
    const uint8_t* const above = middle - length;
    for (size_t i = 0; i < length; ++i) columns[i] = above[i] + middle[i] + middle[length + i];
    uint8_t* const out = image.row(y);
    for (size_t i = step; i + step < length; ++i) {
      // The blur gives the centre the weight 5, and its eight neighbours 1.
      const auto sum = static_cast<uint16_t>(columns[i - step] + columns[i] + columns[i + step] + 4 * middle[i] + 6);
      const int blurred = sum / 13;
      const float value = static_cast<float>(blurred) + factor * static_cast<float>(middle[i] - blurred);
      out[i] = static_cast<uint8_t>(std::clamp(static_cast<int>(value), 0, 255));
    }
  }
}

}  // namespace lockstep
