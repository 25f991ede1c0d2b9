#include <vector>

#include "lib/core/simd_targets.h"
#include "lib/imaging/colour.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/imaging/colour_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/imaging/pixels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

using Tag = hn::ScalableTag<float>;
using Floats = hn::Vec<Tag>;

/// Planes of values from 0 to 255, padded with black to whole vectors. For a grey image, all three pointers are equal.
struct Planes {
  float* red;
  float* green;
  float* blue;
  size_t pixels;
};

template <class Change>
HWY_INLINE void change_each(const Planes& planes, const Change& change) {
  const Tag tag;
  for (size_t i = 0; i < planes.pixels; i += hn::Lanes(tag)) {
    Floats red = hn::LoadU(tag, planes.red + i);
    Floats green = hn::LoadU(tag, planes.green + i);
    Floats blue = hn::LoadU(tag, planes.blue + i);
    change(red, green, blue);
    hn::StoreU(red, tag, planes.red + i);
    hn::StoreU(green, tag, planes.green + i);
    hn::StoreU(blue, tag, planes.blue + i);
  }
}

HWY_INLINE Floats all(float value) { return hn::Set(Tag(), value); }

HWY_INLINE Floats grey_of(Floats red, Floats green, Floats blue) {
  return hn::MulAdd(red, all(0.2989F), hn::MulAdd(green, all(0.587F), hn::Mul(blue, all(0.114F))));
}

/// x becomes factor * x + (1 - factor) * centre(pixel).
template <class Centre>
HWY_INLINE void blend(const Planes& planes, float factor, const Centre& centre) {
  change_each(planes, [&](Floats& red, Floats& green, Floats& blue) HWY_ATTR {
    const Floats offset = hn::Mul(centre(red, green, blue), all(1 - factor));
    red = hn::Clamp(hn::MulAdd(red, all(factor), offset), all(0), all(255));
    green = hn::Clamp(hn::MulAdd(green, all(factor), offset), all(0), all(255));
    blue = hn::Clamp(hn::MulAdd(blue, all(factor), offset), all(0), all(255));
  });
}

// The padding is still black here: contrast is the only change that brightens black, and it is applied only once.
float mean_grey(const Planes& planes) {
  constexpr size_t kBlock = 4096;  // Short float sums keep their precision.
  const Tag tag;
  double total = 0;
  for (size_t start = 0; start < planes.pixels; start += kBlock) {
    Floats sum = all(0);
    for (size_t i = start; i < HWY_MIN(start + kBlock, planes.pixels); i += hn::Lanes(tag)) {
      sum = hn::Add(sum, grey_of(hn::LoadU(tag, planes.red + i), hn::LoadU(tag, planes.green + i),
                                 hn::LoadU(tag, planes.blue + i)));
    }
    total += hn::GetLane(hn::SumOfLanes(tag, sum));
  }
  return static_cast<float>(total / static_cast<double>(planes.pixels));
}

// Rotating the hue keeps a pixel's largest and smallest value, so a full conversion to HSV is not needed.
void turn_hue(const Planes& planes, float turns) {
  change_each(planes, [&](Floats& red, Floats& green, Floats& blue) HWY_ATTR {
    const Floats high = hn::Max(red, hn::Max(green, blue));
    const Floats chroma = hn::Sub(high, hn::Min(red, hn::Min(green, blue)));
    const Floats sixths = hn::Add(hue_in_sixths(Tag(), red, green, blue, high, chroma), all(6 * turns));
    red = channel_of_hue(Tag(), sixths, 0, high, chroma);
    green = channel_of_hue(Tag(), sixths, 1, high, chroma);
    blue = channel_of_hue(Tag(), sixths, 2, high, chroma);
  });
}

void apply(const Planes& planes, const ColourChange& change) {
  const bool has_colour = planes.red != planes.green;
  switch (change.kind) {
    case ColourChange::Kind::brightness:
      return blend(planes, change.amount, [](Floats, Floats, Floats) HWY_ATTR { return all(0); });
    case ColourChange::Kind::contrast:
      return blend(planes, change.amount,
                   [mean = mean_grey(planes)](Floats, Floats, Floats) HWY_ATTR { return all(mean); });
    case ColourChange::Kind::saturation:
      if (has_colour)
        blend(planes, change.amount, [](Floats r, Floats g, Floats b) HWY_ATTR { return grey_of(r, g, b); });
      return;
    case ColourChange::Kind::hue:
      if (has_colour) turn_hue(planes, change.amount);
      return;
  }
}

void change_colours(Image& image, std::span<const ColourChange> changes) {
  const size_t pixels = image.pixels.size() / image.channels;
  const size_t stride = pixels + hn::Lanes(Tag());
  const bool has_colour = image.channels == 3;
  std::vector<float> values(stride * image.channels);
  float* const base = values.data();
  const Planes planes{base, has_colour ? base + stride : base, has_colour ? base + 2 * stride : base, pixels};
  uint8_t* const bytes = image.pixels.data();

  for_each_vector(pixels, [&](auto tag, size_t i) HWY_ATTR {
    if (!has_colour) return hn::StoreU(load_bytes(tag, bytes + i), tag, base + i);
    const hn::Rebind<uint8_t, decltype(tag)> byte_tag;
    auto red = hn::Zero(byte_tag);
    auto green = red;
    auto blue = red;
    hn::LoadInterleaved3(byte_tag, bytes + 3 * i, red, green, blue);
    hn::StoreU(to_floats(tag, red), tag, planes.red + i);
    hn::StoreU(to_floats(tag, green), tag, planes.green + i);
    hn::StoreU(to_floats(tag, blue), tag, planes.blue + i);
  });
  for (const ColourChange& change : changes) apply(planes, change);
  for_each_vector(pixels, [&](auto tag, size_t i) HWY_ATTR {
    const hn::Rebind<uint8_t, decltype(tag)> byte_tag;
    const auto plane = [&](const float* from) HWY_ATTR { return to_bytes(tag, hn::LoadU(tag, from + i)); };
    if (!has_colour) return hn::StoreU(plane(base), byte_tag, bytes + i);
    hn::StoreInterleaved3(plane(planes.red), plane(planes.green), plane(planes.blue), byte_tag, bytes + 3 * i);
  });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {
HWY_EXPORT(change_colours);
static void change_colours(Image& image, std::span<const ColourChange> changes) {
  HWY_DYNAMIC_DISPATCH(change_colours)(image, changes);
}
}  // namespace lockstep::simd

void lockstep::change_colours(Image& image, std::span<const ColourChange> changes) {
  simd::change_colours(image, changes);
}
#endif
