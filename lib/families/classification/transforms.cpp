#include "lib/families/classification/transforms.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/imaging/augment_policy.h"
#include "lib/imaging/colour.h"

namespace lockstep::classification {
namespace {

constexpr double kLongestSide = 16384;

// Halves go to the even side, as in Python.
int round_even(double value) { return static_cast<int>(std::nearbyint(value)); }

int random_offset(int room, Random& random) { return static_cast<int>(random.below(room + 1)); }

Box choose_crop(Size image, const std::vector<double>& areas, const std::vector<double>& ratios, Random& random) {
  constexpr int kTries = 10;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double area = random.uniform(areas[0], areas[1]) * image.width * image.height;
    const double ratio = std::exp(random.uniform(std::log(ratios[0]), std::log(ratios[1])));
    const int width = round_even(std::sqrt(area * ratio));
    const int height = round_even(std::sqrt(area / ratio));
    if (width > 0 && width <= image.width && height > 0 && height <= image.height) {
      return {random_offset(image.width - width, random), random_offset(image.height - height, random), width, height};
    }
  }
  const int width = std::clamp(round_even(image.height * ratios[1]), 1, image.width);
  const int height = std::clamp(round_even(image.width / ratios[0]), 1, image.height);
  return {(image.width - width) / 2, (image.height - height) / 2, width, height};
}

// torchvision pads a small image with the smaller half first.
int centre_offset(int size, int crop) { return size >= crop ? round_even((size - crop) / 2.0) : -((crop - size) / 2); }

std::vector<ColourChange> choose_colours(const std::vector<double>& jitter, Random& random) {
  std::vector<ColourChange> changes;
  for (size_t i = 0; i < jitter.size(); ++i) {
    if (jitter[i] == 0) continue;
    const auto kind = static_cast<ColourChange::Kind>(i);
    const double amount = kind == ColourChange::Kind::hue ? random.uniform(-jitter[i], jitter[i])
                                                          : random.uniform(std::max(0.0, 1 - jitter[i]), 1 + jitter[i]);
    // Inserting each at a random place gives every order the same chance.
    changes.insert(changes.begin() + random.below(std::ssize(changes) + 1), {kind, static_cast<float>(amount)});
  }
  return changes;
}

}  // namespace

void Transforms::declare_fixed(Schema& schema, const std::string& section) {
  schema
      .add(section + ".resize", resize,
           "Resize each image so that its shorter side has this many pixels; unset means no resizing")
      .within(1, kLongestSide);
  schema
      .add(section + ".center_crop", center_crop,
           "Crop the centre of each image to this size in pixels, as one side or [height, width]; unset means no "
           "centre crop")
      .within(1, kLongestSide);
}

void Transforms::declare_random(Schema& schema, const std::string& section) {
  schema
      .add(section + ".random_resized_crop", random_resized_crop,
           "Crop a random region of each image and resize it to a square with sides of this many pixels; unset means "
           "no such crop")
      .within(1, kLongestSide);
  schema
      .add(section + ".crop_area", crop_area,
           "[minimum, maximum] fraction of the image's area that random_resized_crop keeps")
      .length(2)
      .within(1e-6, 1);
  schema
      .add(section + ".crop_ratio", crop_ratio,
           "[minimum, maximum] aspect ratio (width / height) of the region that random_resized_crop keeps")
      .length(2)
      .within(1e-3, 1e3);
  schema
      .add(section + ".random_crop", random_crop,
           "Crop a square with sides of this many pixels at a random position; unset means no such crop")
      .within(1, kLongestSide);
  schema
      .add(section + ".pad", pad, "Width of the black border that is added on each side before random_crop, in pixels")
      .within(0, kLongestSide);
  schema.add(section + ".flip", flip, "Flip each training image horizontally with probability 0.5");
  schema
      .add(section + ".color_jitter", color_jitter,
           "Strengths of random changes to [brightness, contrast, saturation, hue], as in torchvision's ColorJitter; "
           "unset means none")
      .length(4)
      .within(0, 100);
  schema.add(section + ".trivial_augment", trivial_augment,
             "Apply torchvision's TrivialAugmentWide: one of 14 random operations at a random magnitude");
  schema
      .add(section + ".rand_augment", rand_augment,
           "Apply torchvision's RandAugment with [number of operations, magnitude from 0 to 30], such as [2, 9]; unset "
           "means none")
      .length(2)
      .within(0, kLargestMagnitude);
  schema
      .add(section + ".start_size", start_size,
           "Progressive resizing: the side in pixels with which random_resized_crop starts, and from which it grows in "
           "steps of 16; unset means that its size never changes")
      .within(1, kLongestSide);
  schema
      .add(section + ".growth", growth,
           "[start, end] of the growth from start_size to random_resized_crop, as fractions of the run's steps")
      .length(2)
      .within(0, 1);
}

Transforms Transforms::at_progress(double progress) const {
  constexpr int64_t kGrowth = 16;  // Few sizes, because each new one costs a GPU its timing runs and a new graph.
  Transforms now = *this;
  if (!start_size || !random_resized_crop || progress >= growth[1]) return now;
  const int64_t sizes = divide_up(*random_resized_crop - *start_size, kGrowth);
  const double grown = progress <= growth[0] ? 0 : (progress - growth[0]) / (growth[1] - growth[0]);
  now.random_resized_crop =
      std::min<int64_t>(*random_resized_crop, *start_size + kGrowth * std::llround(grown * static_cast<double>(sizes)));
  return now;
}

void Transforms::check(const std::string& section) const {
  const auto is_range = [](const std::vector<double>& ends) { return ends.size() == 2 && ends[0] <= ends[1]; };
  if (!is_range(crop_area))
    bad_input("{}.crop_area is [{}], but must be [minimum, maximum]", section, fmt::join(crop_area, ", "));
  if (!is_range(crop_ratio))
    bad_input("{}.crop_ratio is [{}], but must be [minimum, maximum]", section, fmt::join(crop_ratio, ", "));
  if (!is_range(growth)) bad_input("{}.growth is [{}], but must be [start, end]", section, fmt::join(growth, ", "));
  if (start_size && (*start_size > random_resized_crop.value_or(0) || resize || random_crop || !center_crop.empty())) {
    bad_input("{0}.start_size needs a {0}.random_resized_crop that is at least as large, and no other resizing or crop",
              section);
  }
  if (center_crop.size() > 2)
    bad_input("{}.center_crop has {} values, but must be one side or [height, width]", section, center_crop.size());
  if (pad > 0 && !random_crop)
    bad_input("{0}.pad is set, but only applies to {0}.random_crop; set that too, or set {0}.pad=0", section);
  if (!color_jitter.empty() && color_jitter.back() > 0.5) {
    bad_input("{}.color_jitter has the hue {}, but the maximum is 0.5, which is half of the colour circle", section,
              color_jitter.back());
  }
}

View Transforms::choose_view(Size source, Random& random) const {
  View view = View::of_whole(source);
  Size& size = view.resized;
  if (random_resized_crop) {
    view.region = choose_crop(source, crop_area, crop_ratio, random);
    size.width = size.height = static_cast<int>(*random_resized_crop);
  }
  if (resize) {
    const int64_t shorter = std::min(size.width, size.height);
    const auto scaled = [&](int side) {
      return static_cast<int>(std::min<int64_t>(side * *resize / shorter, 1 << 30));
    };
    size = {scaled(size.width), scaled(size.height)};
  }
  Box& window = view.window = {0, 0, size.width, size.height};
  if (random_crop) {
    const auto side = static_cast<int>(*random_crop);
    const auto border = static_cast<int>(pad);
    if (side > std::min(size.width, size.height) + 2 * border) {
      bad_input(
          "the image is {}x{}, too small for data.train.random_crop={} with a pad of {}; lower the crop, or set "
          "data.train.resize or data.train.pad",
          size.width, size.height, side, pad);
    }
    window = {random_offset(size.width + 2 * border - side, random) - border,
              random_offset(size.height + 2 * border - side, random) - border, side, side};
  }
  if (!center_crop.empty()) {
    const auto height = static_cast<int>(center_crop.front());
    const auto width = static_cast<int>(center_crop.back());
    window = {window.x + centre_offset(window.width, width), window.y + centre_offset(window.height, height), width,
              height};
  }
  view.mirrored = flip && random.chance(0.5);
  return view;
}

Image Transforms::apply(Array stored, int channels, Key key, bool may_shrink) const {
  Random random(key);
  const bool is_encoded = stored.shape.size() == 1;
  const Size size = is_encoded ? image_size(stored.bytes)
                               : Size{static_cast<int>(stored.shape[1]), static_cast<int>(stored.shape[0])};
  const View view = choose_view(size, random);

  ImagePart source;
  if (is_encoded) {
    const int surplus = std::min(view.region.width / view.resized.width, view.region.height / view.resized.height);
    const int shrink = may_shrink ? std::clamp(surplus, 1, 8) : 1;
    source = decode_image_part(stored.bytes, channels, needed_box(view, shrink), shrink);
  } else {
    source.image.size = size;
    source.image.channels = static_cast<int>(stored.shape[2]);
    source.image.pixels = std::move(stored.bytes);
  }
  Image image = may_shrink ? resample(source, view) : resample_exactly(source, view);
  if (const auto changes = choose_colours(color_jitter, random); !changes.empty()) change_colours(image, changes);
  if (trivial_augment) lockstep::trivial_augment(image, random);
  if (!rand_augment.empty())
    lockstep::rand_augment(image, static_cast<int>(rand_augment[0]), static_cast<int>(rand_augment[1]), random);
  return image;
}

at::Tensor Transforms::apply(const at::Tensor& values, Key key) const {
  Random random(key);
  const auto [region, resized, window, mirrored] =
      choose_view({static_cast<int>(values.size(1)), static_cast<int>(values.size(0))}, random);
  at::Tensor planes =
      values.narrow(0, region.y, region.height).narrow(1, region.x, region.width).permute({2, 0, 1}).unsqueeze(0);
  if (resized != Size{region.width, region.height})
    planes = at::_upsample_bilinear2d_aa(planes, {resized.height, resized.width}, /*align_corners=*/false);
  // Negative padding crops.
  planes = at::constant_pad_nd(planes, {-window.x, window.x + window.width - resized.width, -window.y,
                                        window.y + window.height - resized.height});
  at::Tensor result = (mirrored ? planes.flip(3) : planes)[0].permute({1, 2, 0});
  for (const auto& [kind, amount] : choose_colours(color_jitter, random)) {
    if (kind == ColourChange::Kind::brightness) result = result + (amount - 1);
    if (kind == ColourChange::Kind::contrast) result = at::lerp(result.mean(at::IntArrayRef{0, 1}), result, amount);
  }
  return result.contiguous();
}

}  // namespace lockstep::classification
