#include "lib/imaging/augment_policy.h"

#include <array>
#include <cmath>

#include "lib/imaging/colour.h"
#include "lib/imaging/levels.h"
#include "lib/imaging/warp.h"

namespace lockstep {
namespace {

enum class Operation {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  saturation,
  contrast,
  sharpness,
  posterize,
  solarize,
  stretch_contrast,
  equalize,
  count
};

/// What the operations do at the largest magnitude.
struct Ranges {
  double shear;
  double columns;
  double rows;
  double degrees;
  double factor;
  int lost_bits;
};

void apply_random_operation(Image& image, int magnitude, const Ranges& most, Random& random) {
  const auto operation = static_cast<Operation>(random.below(static_cast<int64_t>(Operation::count)));
  const double sign = random.chance(0.5) ? -1 : 1;
  const auto part_of = [&](double whole) { return whole * magnitude / kLargestMagnitude; };
  const auto factor = static_cast<float>(1 + sign * part_of(most.factor));
  const auto change_colour = [&](ColourChange::Kind kind) {
    change_colours(image, std::array{ColourChange{kind, factor}});
  };
  switch (operation) {
    case Operation::shear_x:
      image = shift_rows(image, 0, sign * part_of(most.shear));
      return;
    case Operation::shear_y:
      image = shift_columns(image, 0, sign * part_of(most.shear));
      return;
    case Operation::translate_x:
      image = shift_rows(image, static_cast<int>(sign * part_of(most.columns)), 0.0);
      return;
    case Operation::translate_y:
      image = shift_columns(image, static_cast<int>(sign * part_of(most.rows)), 0.0);
      return;
    case Operation::rotate:
      image = rotate(image, sign * part_of(most.degrees), Sampling::nearest, 0);
      return;
    case Operation::brightness:
      return change_colour(ColourChange::Kind::brightness);
    case Operation::saturation:
      return change_colour(ColourChange::Kind::saturation);
    case Operation::contrast:
      return change_colour(ColourChange::Kind::contrast);
    case Operation::sharpness:
      return change_sharpness(image, factor);
    case Operation::posterize:
      return posterize(image, 8 - static_cast<int>(std::nearbyint(part_of(most.lost_bits))));
    case Operation::solarize:
      return solarize(image, 255 - part_of(255));
    case Operation::stretch_contrast:
      return stretch_contrast(image);
    case Operation::equalize:
      return equalize(image);
    default:
      return;
  }
}

}  // namespace

void trivial_augment(Image& image, Random& random) {
  const auto magnitude = static_cast<int>(random.below(kLargestMagnitude + 1));
  apply_random_operation(image, magnitude, {0.99, 32, 32, 135, 0.99, 6}, random);
}

void rand_augment(Image& image, int operations, int magnitude, Random& random) {
  constexpr double kShift = 150.0 / 331;
  const Ranges most{0.3, kShift * image.size.width, kShift * image.size.height, 30, 0.9, 4};
  for (int i = 0; i < operations; ++i) apply_random_operation(image, magnitude, most, random);
}

}  // namespace lockstep
