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

}  // namespace
}  // namespace lockstep::test
