#include <cmath>

#include "lib/families/classification/transforms.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

using classification::Transforms;

TEST_CASE("random resized crops keep to their limits, and fall back to the centre") {
  const Transforms transforms{.random_resized_crop = 224, .flip = true};
  int mirrored = 0;
  std::vector<double> areas;
  for (int key = 0; key < 2000; ++key) {
    Random random(make_key(key));
    const View view = transforms.choose_view({500, 400}, random);
    const Box& box = view.region;
    CHECK((box.x >= 0 && box.y >= 0 && box.x + box.width <= 500 && box.y + box.height <= 400));
    CHECK(std::abs(std::log(static_cast<double>(box.width) / box.height)) < std::log(4.0 / 3) + 0.01);
    areas.push_back(box.width * box.height / 200000.0);
    mirrored += view.mirrored ? 1 : 0;
  }
  CHECK(std::ranges::min(areas) == doctest::Approx(0.08).epsilon(0.005));
  CHECK(std::ranges::max(areas) > 0.95);
  CHECK(std::abs(mirrored - 1000) < 90);

  Random random(1);
  const Box box = transforms.choose_view({3000, 30}, random).region;
  CHECK(std::tuple(box.x, box.y, box.width, box.height) == std::tuple(1480, 0, 40, 30));
}

// The Python tests compare the best instruction set with Pillow.
TEST_CASE("every instruction set transforms alike") {
  const Transforms transforms{.random_resized_crop = 37, .flip = true, .color_jitter = {0.4, 0.4, 0.4, 0.3}};
  for (int key = 0; key < 20; ++key) {
    const int channels = key % 4 == 0 ? 1 : 3;
    Array pixels = Array::zeros(DType::uint8, {20 + 7 * key, 91, channels});
    std::ranges::generate(pixels.bytes,
                          [random = Random(key)]() mutable { return static_cast<uint8_t>(random.bits()); });
    const Image best = transforms.apply(pixels, channels, key, false);
    for_each_instruction_set([&] {
      const Image found = transforms.apply(pixels, channels, key, false);
      // Without fused multiply-add a half may round the other way, and the colour factors then magnify that.
      CHECK(std::ranges::equal(found.pixels, best.pixels, [](int a, int b) { return std::abs(a - b) <= 3; }));
    });
  }
}

}  // namespace
}  // namespace lockstep::test
