#include "lib/families/segmentation/transforms.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "lib/core/error.h"
#include "lib/families/segmentation/models/isdnet.h"
#include "lib/families/segmentation/records.h"
#include "lib/imaging/photometric.h"
#include "lib/imaging/warp.h"

namespace lockstep::segmentation {
namespace {

Array read_box(const StoredSample& stored, const char* field, const Box& box) {
  Shape size = stored.shape(field);
  Shape corner(size.size());
  corner[0] = box.y;
  corner[1] = box.x;
  size[0] = box.height;
  size[1] = box.width;
  return stored.read_box(field, corner, size);
}

Image read_part(const StoredSample& stored, const char* field, const Box& box) {
  Array part = read_box(stored, field, box);
  Image image;
  image.size = {box.width, box.height};
  image.channels = part.shape.size() > 2 ? static_cast<int>(part.shape[2]) : 1;
  image.pixels = std::move(part.bytes);
  return image;
}

Image read_mask(const StoredSample& stored, const Box& box, const LabelMap& labels) {
  Image mask = read_part(stored, "mask", box);
  for (uint8_t& label : mask.pixels) label = labels[label];
  return mask;
}

bool is_mixed(const Image& mask, double largest_share) {
  std::array<int64_t, 256> counts{};
  for (const uint8_t label : mask.pixels) ++counts[label];
  counts[kIgnored] = 0;
  return static_cast<double>(std::ranges::max(counts)) <
         largest_share * static_cast<double>(std::reduce(counts.begin(), counts.end()));
}

/// Picks one of the mask's classes, each as likely as the others, and then one of its pixels as x and y.
std::optional<std::pair<int, int>> choose_pixel(const Image& mask, Random& random) {
  std::array<int64_t, 256> counts{};
  for (const uint8_t label : mask.pixels) ++counts[label];
  std::vector<uint8_t> present;
  for (uint8_t label = 0; label < kIgnored; ++label) {
    if (counts[label] > 0) present.push_back(label);
  }
  if (present.empty()) return std::nullopt;
  const uint8_t chosen = present[random.below(std::ssize(present))];
  int64_t left = random.below(counts[chosen]);
  const int64_t place =
      std::ranges::find_if(mask.pixels, [&](uint8_t label) { return label == chosen && left-- == 0; }) -
      mask.pixels.begin();
  return std::pair(static_cast<int>(place % mask.size.width), static_cast<int>(place / mask.size.width));
}

/// Resizes values [H, W, bands] of any type, with anti-aliasing if the sampling is bilinear.
at::Tensor resized(const at::Tensor& values, Size size, Sampling sampling) {
  if (values.size(0) == size.height && values.size(1) == size.width) return values;
  const at::Tensor planes = values.unsqueeze(0).permute({0, 3, 1, 2});
  const std::array<int64_t, 2> sides{size.height, size.width};
  const at::Tensor result = sampling == Sampling::nearest
                                ? at::_upsample_nearest_exact2d(planes, sides)
                                : at::_upsample_bilinear2d_aa(planes, sides, /*align_corners=*/false);
  return result[0].permute({1, 2, 0}).contiguous();
}

Image resized(Image image, Size size, Sampling sampling) {
  if (image.size == size) return image;
  const auto as_tensor = [](Image& of) {
    return at::from_blob(of.pixels.data(), {of.size.height, of.size.width, of.channels}, at::kByte);
  };
  Image result(size, image.channels);
  as_tensor(result).copy_(resized(as_tensor(image), size, sampling));
  return result;
}

void change_photometry(Image& image, Random& random) {
  const auto factor = [&] { return static_cast<float>(random.uniform(0.5, 1.5)); };
  const auto change_contrast = [&] {
    if (random.chance(0.5)) scale_levels(image, factor(), 0);
  };
  if (random.chance(0.5)) scale_levels(image, 1, static_cast<float>(random.uniform(-32, 32)));
  const bool contrast_comes_first = random.chance(0.5);
  if (contrast_comes_first) change_contrast();
  if (random.chance(0.5)) change_hsv(image, factor(), 0);
  if (random.chance(0.5)) change_hsv(image, 1, static_cast<int>(random.below(36)) - 18);
  if (!contrast_comes_first) change_contrast();
}

/// Changes the brightness by as many standard deviations as it would in a typical photograph, and the contrast about
/// the data's mean. Bands of any meaning have no saturation or hue.
void change_photometry(const at::Tensor& values, Random& random) {
  if (random.chance(0.5)) values.add_(random.uniform(-0.5, 0.5));
  if (random.chance(0.5)) values.mul_(random.uniform(0.5, 1.5));
}

/// Rotates values [H, W, bands] as lockstep::rotate() does an image.
at::Tensor rotate_values(const at::Tensor& values, double degrees) {
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  const double aspect = static_cast<double>(values.size(0)) / static_cast<double>(values.size(1));
  const at::Tensor matrix =
      at::tensor({cosine, sine * aspect, 0.0, -sine / aspect, cosine, 0.0}).to(at::kFloat).view({1, 2, 3});
  const at::Tensor planes = values.permute({2, 0, 1}).unsqueeze(0);
  const at::Tensor places = at::affine_grid_generator(matrix, planes.sizes(), /*align_corners=*/false);
  return at::grid_sampler(planes, places, /*bilinear*/ 0, /*zeros outside*/ 0, /*align_corners=*/false)[0].permute(
      {1, 2, 0});
}

}  // namespace

DeepScene read_scene(const StoredSample& stored, const LabelMap& labels, const Standardiser& standardise) {
  return {standardise(stored.read("image")), read_mask(stored, whole_box(stored), labels)};
}

Scene read_scene(const StoredSample& stored, const Box& box, const LabelMap& labels) {
  return {read_part(stored, "image", box), read_mask(stored, box, labels)};
}

Box whole_box(const StoredSample& stored) {
  const Shape shape = stored.shape("mask");
  return {0, 0, static_cast<int>(shape[1]), static_cast<int>(shape[0])};
}

Image select_bands(Image image, const std::vector<int64_t>& bands) {
  std::vector<int64_t> all(image.channels);
  std::iota(all.begin(), all.end(), 1);
  if (bands == all) return image;
  Image selected(image.size, static_cast<int>(bands.size()));
  uint8_t* out = selected.pixels.data();
  for (size_t pixel = 0; pixel < image.pixels.size(); pixel += image.channels) {
    for (const int64_t band : bands) *out++ = image.pixels[pixel + band - 1];
  }
  return selected;
}

void Transforms::declare(Schema& schema) {
  schema
      .add("data.train.crop", crop,
           "Side of the square that is cropped at a random position from each training image, in pixels; a smaller "
           "image is padded")
      .within(IsdNet::kShortestSide, 16384);
  schema
      .add("data.train.largest_class", largest_class,
           "Draw a crop again, up to 10 times, if one class covers at least this fraction of its labelled pixels; 1 "
           "means never")
      .within(0, 1);
  schema
      .add("data.train.scale", scale,
           "[minimum, maximum] of the random factor by which a training image is enlarged before it is cropped, such "
           "as [0.5, 2]; unset means 1")
      .length(2)
      .within(0.05, 20);
  schema
      .add("data.train.rare_class_crops", rare_class_crops,
           "Probability that a crop is placed around a pixel of one of the image's classes, with rare classes as "
           "likely as common ones")
      .within(0, 1);
  schema.add("data.train.rotate", rotate, "Probability that a training crop is rotated; 0 means never").within(0, 1);
  schema
      .add("data.train.rotate_degrees", rotate_degrees,
           "[minimum, maximum] of the rotation angle in degrees, which is drawn uniformly between them")
      .length(2)
      .within(-360, 360);
  schema.add("data.train.flip", flip, "Flip each training crop horizontally with probability 0.5");
  schema.add("data.train.photometric", photometric,
             "Randomly change the brightness, contrast, saturation and hue of the stored image's first three bands; at "
             "full depth, change the brightness and contrast of all bands");
}

void Transforms::check() const {
  if (rotate_degrees.size() != 2 || rotate_degrees[0] > rotate_degrees[1])
    bad_input("data.train.rotate_degrees is [{}], but must be [minimum, maximum]", fmt::join(rotate_degrees, ", "));
  if (!scale.empty() && scale[0] > scale[1])
    bad_input("data.train.scale is [{}], but must be [minimum, maximum]", fmt::join(scale, ", "));
}

std::pair<Box, Image> Transforms::choose_crop(const StoredSample& stored, const LabelMap& labels,
                                              Random& random) const {
  constexpr int kTestedDraws = 10;
  const Box whole = whole_box(stored);
  const double factor = scale.empty() ? 1 : random.uniform(scale[0], scale[1]);
  const auto side = static_cast<int>(std::ceil(static_cast<double>(crop) / factor));
  Box box{.width = std::min(whole.width, side), .height = std::min(whole.height, side)};
  const auto scaled = [&](int length) {
    return static_cast<int>(std::clamp<int64_t>(std::llround(length * factor), 1, crop));
  };
  const Size size{scaled(box.width), scaled(box.height)};

  const bool seeks_class = rare_class_crops > 0 && random.chance(rare_class_crops);
  if (const auto pixel = seeks_class ? choose_pixel(read_mask(stored, whole, labels), random) : std::nullopt) {
    // The pixel may lie anywhere in the crop, so that the model cannot learn to expect rare classes in the middle.
    box.x = std::clamp(pixel->first - static_cast<int>(random.below(box.width)), 0, whole.width - box.width);
    box.y = std::clamp(pixel->second - static_cast<int>(random.below(box.height)), 0, whole.height - box.height);
    return {box, resized(read_mask(stored, box, labels), size, Sampling::nearest)};
  }
  const bool has_a_choice = largest_class < 1 && (box.width < whole.width || box.height < whole.height);
  Image mask;
  for (int draw = 0; draw <= kTestedDraws; ++draw) {
    box.x = static_cast<int>(random.below(whole.width - box.width + 1));
    box.y = static_cast<int>(random.below(whole.height - box.height + 1));
    mask = read_mask(stored, box, labels);
    if (!has_a_choice || is_mixed(mask, largest_class)) break;
  }
  return {box, resized(std::move(mask), size, Sampling::nearest)};
}

DeepScene Transforms::apply(const StoredSample& stored, const LabelMap& labels, Key key,
                            const Standardiser& standardise) const {
  Random random(key);
  auto [box, mask] = choose_crop(stored, labels, random);
  DeepScene scene{resized(standardise(read_box(stored, "image", box)), mask.size, Sampling::bilinear), std::move(mask)};
  if (random.chance(rotate)) {
    const double degrees = random.uniform(rotate_degrees[0], rotate_degrees[1]);
    scene = {rotate_values(scene.values, degrees), lockstep::rotate(scene.mask, degrees, Sampling::nearest, kIgnored)};
  }
  if (flip && random.chance(0.5)) {
    scene.values = scene.values.flip(1);
    mirror(scene.mask);
  }
  if (photometric) change_photometry(scene.values, random);
  return scene;
}

Scene Transforms::apply(const StoredSample& stored, const LabelMap& labels, Key key) const {
  Random random(key);
  auto [box, mask] = choose_crop(stored, labels, random);
  Scene scene{resized(read_part(stored, "image", box), mask.size, Sampling::bilinear), std::move(mask)};
  if (random.chance(rotate)) {
    const double degrees = random.uniform(rotate_degrees[0], rotate_degrees[1]);
    scene = {lockstep::rotate(scene.image, degrees, Sampling::bilinear, 0),
             lockstep::rotate(scene.mask, degrees, Sampling::nearest, kIgnored)};
  }
  if (flip && random.chance(0.5)) {
    mirror(scene.image);
    mirror(scene.mask);
  }
  if (photometric) change_photometry(scene.image, random);
  return scene;
}

}  // namespace lockstep::segmentation
