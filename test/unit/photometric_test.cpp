#include "lib/imaging/photometric.h"

#include <algorithm>
#include <cmath>

#include "lib/core/random.h"
#include "lib/imaging/tiling.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

/// The textbook's formulas, in double, with OpenCV's ranges.
std::array<double, 3> through_hsv(const uint8_t* pixel, double factor, int steps) {
  const double red = pixel[0];
  const double green = pixel[1];
  const double blue = pixel[2];
  const double value = std::max({red, green, blue});
  const double spread = value - std::min({red, green, blue});
  const double lean = value == red ? green - blue : value == green ? blue - red + 2 * spread : red - green + 4 * spread;
  const auto hue = static_cast<int>(std::floor(30 * lean / std::max(spread, 1.0) + 0.5) + steps + 360) % 180;
  const double saturation =
      std::min(std::floor(std::floor(255 * spread / std::max(value, 1.0) + 0.5) * factor), 255.0) / 255;
  const double part = hue % 30 / 30.0;
  const double low = value * (1 - saturation);
  const double falling = value * (1 - saturation * part);
  const double rising = value * (1 - saturation * (1 - part));
  const std::array<std::array<double, 3>, 6> sectors{{{value, rising, low},
                                                      {falling, value, low},
                                                      {low, value, rising},
                                                      {low, falling, value},
                                                      {rising, low, value},
                                                      {value, low, falling}}};
  return sectors.at(hue / 30);
}

TEST_CASE("changes in 8-bit HSV follow the formulas, and leave further bands alone") {
  Image source({211, 40}, 4);
  Random random(3);
  for (uint8_t& level : source.pixels) level = static_cast<uint8_t>(random.below(256));
  for_each_instruction_set([&] {
    for (const auto& [factor, steps] : {std::pair{1.0F, -18}, {1.0F, 17}, {0.5F, 0}, {1.5F, 0}}) {
      Image image = source;
      change_hsv(image, factor, steps);
      int wrong = 0;
      for (size_t at = 0; at < image.pixels.size(); at += 4) {
        const std::array<double, 3> expected = through_hsv(&source.pixels[at], factor, steps);
        wrong += std::ranges::equal(expected, std::span(&image.pixels[at], 3),
                                    [](double a, int b) { return std::abs(a - b) < 0.51; })
                     ? 0
                     : 1;
        REQUIRE(image.pixels[at + 3] == source.pixels[at + 3]);
      }
      CHECK(wrong < 84);  // One in a hundred: a hue that lies halfway between two steps may go to either.
    }
  });
  Image image({1, 1}, 4);
  image.pixels = {3, 101, 250, 77};
  scale_levels(image, 1.5, -5);
  CHECK(image.pixels == std::vector<uint8_t>{0, 146, 255, 77});
}

TEST_CASE("windows overlap, and their own parts cover each pixel once") {
  for (int length = 1; length < 300; ++length) {
    const std::vector<Window> windows = cover_with_windows(length, 64, 0.25);
    for (int covered = 0; const Window& window : windows) {
      CHECK((window.own_begin == covered && window.own_end > covered &&
             window.end - window.begin == std::min(length, 64)));
      CHECK((covered == 0 ? window.begin == 0 : window.begin + 8 <= covered));
      covered = window.own_end;
      CHECK((covered == length ? window.end == length : covered + 8 <= window.end));
    }
    CHECK(windows.back().own_end == length);
  }
}

}  // namespace
}  // namespace lockstep::test
