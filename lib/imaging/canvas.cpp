#include "lib/imaging/canvas.h"

#include <algorithm>
#include <cmath>

namespace lockstep {

Canvas::Canvas(Size size) : image_(size, 3) { std::ranges::fill(image_.pixels, 255); }

void Canvas::line(Place from, Place to, const Pen& pen) {
  const double dx = to[0] - from[0];
  const double dy = to[1] - from[1];
  if (!std::isfinite(dx + dy)) return;
  const double reach = pen.width / 2 + 0.5;
  const auto pixels = [&](size_t axis, int size) {
    const auto inside = [&](double at) { return static_cast<int>(std::clamp<double>(at, 0, size)); };
    return std::pair{inside(std::min(from[axis], to[axis]) - reach),
                     inside(std::max(from[axis], to[axis]) + reach + 1)};
  };
  const auto [left, right] = pixels(0, image_.size.width);
  const auto [top, bottom] = pixels(1, image_.size.height);
  for (int y = top; y < bottom; ++y) {
    for (int x = left; x < right; ++x) {
      const double along = std::clamp(((x - from[0]) * dx + (y - from[1]) * dy) / (dx * dx + dy * dy + 1e-12), 0., 1.);
      const double cover = std::clamp(reach - std::hypot(x - from[0] - along * dx, y - from[1] - along * dy), 0., 1.);
      uint8_t* value = image_.row(y) + int64_t{3} * x;
      for (size_t c = 0; c < 3; ++c)
        value[c] = static_cast<uint8_t>(std::lround(std::lerp(value[c], pen.colour[c], cover)));
    }
  }
}

}  // namespace lockstep
