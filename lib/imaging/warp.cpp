#include "lib/imaging/warp.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep {
namespace {

constexpr int kFractionBits = 24;
constexpr int kWeightBits = 10;

int64_t to_fixed(double value) { return std::llround(std::ldexp(value, kFractionBits)); }

/// Adds a border of one pixel, so that any position near the image has all four neighbours.
Image with_border(const Image& image, uint8_t fill) {
  Image framed({image.size.width + 2, image.size.height + 2}, image.channels);
  std::ranges::fill(framed.pixels, fill);
  for (int y = 0; y < image.size.height; ++y)
    std::copy_n(image.row(y), image.row_bytes(), framed.row(y + 1) + image.channels);
  return framed;
}

int shift_of(int line, int pixels, double slope) {
  return pixels - static_cast<int>(std::lround(slope * (line + 0.5)));
}

}  // namespace

Image shift_rows(const Image& image, int pixels, double slope) {
  Image moved(image.size, image.channels);
  for (int y = 0; y < image.size.height; ++y) {
    const int64_t shift = int64_t{shift_of(y, pixels, slope)} * image.channels;
    if (const int64_t kept = static_cast<int64_t>(image.row_bytes()) - std::abs(shift); kept > 0)
      std::copy_n(image.row(y) + std::max<int64_t>(-shift, 0), kept, moved.row(y) + std::max<int64_t>(shift, 0));
  }
  return moved;
}

Image shift_columns(const Image& image, int pixels, double slope) {
  Image moved(image.size, image.channels);
  const size_t channels = image.channels;
  // Neighbouring columns with the same shift move together.
  for (int left = 0, right = 0; left < image.size.width; left = right) {
    const int shift = shift_of(left, pixels, slope);
    while (right < image.size.width && shift_of(right, pixels, slope) == shift) ++right;
    for (int y = std::max(shift, 0); y < image.size.height + std::min(shift, 0); ++y)
      std::copy_n(image.row(y - shift) + left * channels, (right - left) * channels, moved.row(y) + left * channels);
  }
  return moved;
}

Image rotate(const Image& image, double degrees, Sampling sampling, uint8_t fill) {
  const Image framed = with_border(image, fill);
  const auto [width, height] = image.size;
  const size_t channels = image.channels;
  const size_t stride = framed.row_bytes();
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  const double rounding = sampling == Sampling::nearest ? 0.5 : 0;
  const int64_t x_step = to_fixed(cosine);
  const int64_t y_step = to_fixed(-sine);

  Image turned(image.size, image.channels);
  for (int row = 0; row < height; ++row) {
    const double across = -(width - 1) / 2.0;
    const double down = row - (height - 1) / 2.0;
    int64_t x = to_fixed((width + 1) / 2.0 + cosine * across + sine * down + rounding);
    int64_t y = to_fixed((height + 1) / 2.0 - sine * across + cosine * down + rounding);
    uint8_t* out = turned.row(row);
    for (int column = 0; column < width; ++column, x += x_step, y += y_step) {
      const int64_t left = x >> kFractionBits;
      const int64_t top = y >> kFractionBits;
      if (left < 0 || top < 0 || left > width || top > height) {
        for (size_t c = 0; c < channels; ++c) *out++ = fill;
        continue;
      }
      const uint8_t* in = framed.pixels.data() + top * stride + left * channels;
      if (sampling == Sampling::nearest) {
        for (size_t c = 0; c < channels; ++c) *out++ = in[c];
        continue;
      }
      constexpr int kOne = 1 << kWeightBits;
      const auto right = static_cast<int>(x >> (kFractionBits - kWeightBits) & (kOne - 1));
      const auto below = static_cast<int>(y >> (kFractionBits - kWeightBits) & (kOne - 1));
      for (size_t c = 0; c < channels; ++c, ++in) {
        const int upper = in[0] * (kOne - right) + in[channels] * right;
        const int lower = in[stride] * (kOne - right) + in[stride + channels] * right;
        *out++ = static_cast<uint8_t>((upper * (kOne - below) + lower * below + kOne * kOne / 2) >> (2 * kWeightBits));
      }
    }
  }
  return turned;
}

void mirror(Image& image) {
  for (int y = 0; y < image.size.height; ++y) {
    uint8_t* left = image.row(y);
    for (uint8_t* right = left + image.row_bytes() - image.channels; left < right; right -= image.channels) {
      for (int c = 0; c < image.channels; ++c) std::swap(*left++, right[c]);
    }
  }
}

}  // namespace lockstep
