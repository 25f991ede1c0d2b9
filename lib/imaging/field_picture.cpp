#include "lib/imaging/field_picture.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/imaging/canvas.h"

namespace lockstep {
namespace {

constexpr int kSide = 256;

double share_of(float value, const ColourRange& range) {
  return range.high > range.low ? std::clamp((value - range.low) / (range.high - range.low), 0.0, 1.0) : 0.5;
}

Colour colour_of(float value, const ColourRange& range) {
  using Scale = std::array<Colour, 5>;
  constexpr Scale kRising{{{60, 10, 90}, {55, 85, 140}, {35, 145, 140}, {95, 200, 100}, {250, 230, 40}}};
  constexpr Scale kSigned{{{30, 80, 170}, {135, 175, 220}, {255, 255, 255}, {235, 150, 125}, {175, 25, 40}}};
  if (std::isnan(value)) return {160, 160, 160};
  const Scale& scale = range.is_signed ? kSigned : kRising;
  const double place = share_of(value, range) * (scale.size() - 1);
  const size_t below = std::min(static_cast<size_t>(place), scale.size() - 2);
  Colour colour{};
  for (size_t i = 0; i < colour.size(); ++i)
    colour[i] =
        static_cast<uint8_t>(std::lerp(scale[below][i], scale[below + 1][i], place - static_cast<double>(below)));
  return colour;
}

Image draw_curve(std::span<const float> values, const ColourRange& range) {
  constexpr int kHeight = kSide / 2;
  Canvas canvas({kSide, kHeight});
  const auto place = [&](size_t i) -> Canvas::Place {
    return {kSide * (static_cast<double>(i) + 0.5) / static_cast<double>(values.size()),
            (kHeight - 4) * (1 - share_of(values[i], range)) + 2};
  };
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t next = std::min(i + 1, values.size() - 1);
    if (!std::isnan(values[i] + values[next])) canvas.line(place(i), place(next), {{0, 114, 178}, 1.5});
  }
  return canvas.image();
}

}  // namespace

Image draw_field(std::span<const float> values, Size size, const ColourRange& range) {
  if (size.height == 1) return draw_curve(values, range);
  const double zoom = static_cast<double>(kSide) / std::max(size.width, size.height);
  Image image({std::max(1, static_cast<int>(zoom * size.width)), std::max(1, static_cast<int>(zoom * size.height))}, 3);
  for (int y = 0; y < image.size.height; ++y) {
    const int64_t row = int64_t{y} * size.height / image.size.height;
    for (int64_t x = 0; x < image.size.width; ++x)
      std::ranges::copy(colour_of(values[row * size.width + x * size.width / image.size.width], range),
                        image.row(y) + 3 * x);
  }
  return image;
}

}  // namespace lockstep
