#include "lib/families/segmentation/transforms.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "lib/core/error.h"
#include "lib/families/segmentation/models/isdnet.h"
#include "lib/families/segmentation/records.h"
#include "lib/imaging/photometric.h"
#include "lib/imaging/warp.h"

namespace lockstep::segmentation {
namespace {

Image read_part(const StoredSample& stored, const char* field, const Box& box) {
  Shape size = stored.shape(field);
  Shape corner(size.size());
  corner[0] = box.y;
  corner[1] = box.x;
  size[0] = box.height;
  size[1] = box.width;
  Image image;
  image.size = {box.width, box.height};
  image.channels = size.size() > 2 ? static_cast<int>(size[2]) : 1;
  image.pixels = stored.read_box(field, corner, size).bytes;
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

}  // namespace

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
  schema.add("data.train.rotate", rotate, "Probability that a training crop is rotated; 0 means never").within(0, 1);
  schema
      .add("data.train.rotate_degrees", rotate_degrees,
           "[minimum, maximum] of the rotation angle in degrees, which is drawn uniformly between them")
      .length(2)
      .within(-360, 360);
  schema.add("data.train.flip", flip, "Flip each training crop horizontally with probability 0.5");
  schema.add("data.train.photometric", photometric,
             "Randomly change the brightness, contrast, saturation and hue of the stored image's first three bands");
}

void Transforms::check() const {
  if (rotate_degrees.size() != 2 || rotate_degrees[0] > rotate_degrees[1])
    bad_input("data.train.rotate_degrees is [{}], but must be [minimum, maximum]", fmt::join(rotate_degrees, ", "));
}

Scene Transforms::apply(const StoredSample& stored, const LabelMap& labels, Key key) const {
  constexpr int kTestedDraws = 10;
  Random random(key);
  const Box whole = whole_box(stored);
  Box box{.width = std::min(whole.width, static_cast<int>(crop)),
          .height = std::min(whole.height, static_cast<int>(crop))};
  const bool has_a_choice = largest_class < 1 && (box.width < whole.width || box.height < whole.height);
  Scene scene;
  for (int draw = 0; draw <= kTestedDraws; ++draw) {
    box.x = static_cast<int>(random.below(whole.width - box.width + 1));
    box.y = static_cast<int>(random.below(whole.height - box.height + 1));
    scene.mask = read_mask(stored, box, labels);
    if (!has_a_choice || is_mixed(scene.mask, largest_class)) break;
  }
  scene.image = read_part(stored, "image", box);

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
