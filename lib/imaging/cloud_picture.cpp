#include "lib/imaging/cloud_picture.h"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

constexpr int kSide = 720;
constexpr int kMargin = 16;

/// Converts to view coordinates: to the right, down, and away from the viewer.
Point in_view(const Point& point) {
  const double turn = 0.6;
  const double tilt = 0.45;
  const double towards = point[0] * std::sin(turn) + point[2] * std::cos(turn);
  return {point[0] * std::cos(turn) - point[2] * std::sin(turn), towards * std::sin(tilt) - point[1] * std::cos(tilt),
          -towards * std::cos(tilt) - point[1] * std::sin(tilt)};
}

}  // namespace

Image draw_clouds(std::initializer_list<std::span<const Point>> clouds) {
  Point low{INFINITY, INFINITY, INFINITY};
  Point high{-INFINITY, -INFINITY, -INFINITY};
  size_t most = 0;
  for (const auto cloud : clouds) {
    most = std::max(most, cloud.size());
    for (const Point& point : cloud) {
      const Point seen = in_view(point);
      for (size_t axis = 0; axis < 3; ++axis) {
        low[axis] = std::min(low[axis], seen[axis]);
        high[axis] = std::max(high[axis], seen[axis]);
      }
    }
  }
  const double scale = (kSide - 2 * kMargin) / std::max({high[0] - low[0], high[1] - low[1], 1e-300});
  const int dot = most > 30'000 ? 1 : 3;

  Image image({kSide * static_cast<int>(clouds.size()), kSide}, 3);
  std::ranges::fill(image.pixels, 255);
  std::vector<double> depths(image.pixels.size() / 3, INFINITY);
  for (int left = 0; const auto cloud : clouds) {
    for (const Point& point : cloud) {
      const Point seen = in_view(point);
      const auto pixel = [&](size_t axis) {
        return static_cast<int>(kSide / 2.0 + (seen[axis] - (low[axis] + high[axis]) / 2) * scale);
      };
      const double depth = (seen[2] - low[2]) / std::max(high[2] - low[2], 1e-300);
      const std::array colour{std::lerp(10, 250, depth), std::lerp(50, 170, depth), std::lerp(150, 60, depth)};
      for (int i = 0; i < dot * dot; ++i) {
        const int64_t place = int64_t{pixel(1) + i / dot} * image.size.width + left + pixel(0) + i % dot;
        if (depth >= depths.at(place)) continue;
        depths[place] = depth;
        std::ranges::copy(colour, &image.pixels[3 * place]);
      }
    }
    left += kSide;
  }
  return image;
}

}  // namespace lockstep
