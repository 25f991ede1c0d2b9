#include <algorithm>
#include <vector>

#include "lib/core/simd_targets.h"
#include "lib/imaging/photometric.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/imaging/photometric_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/imaging/pixels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// `planes` is [3, count].
void change_hsv_planes(uint8_t* planes, size_t count, float saturation_factor, float hue_steps) {
  for_each_vector(count, [&](auto tag, size_t i) HWY_ATTR {
    const auto all = [&](float value) HWY_ATTR { return hn::Set(tag, value); };
    const auto nearest = [&](auto values) HWY_ATTR { return hn::Floor(hn::Add(values, all(0.5F))); };
    const auto red = load_bytes(tag, planes + i);
    const auto green = load_bytes(tag, planes + count + i);
    const auto blue = load_bytes(tag, planes + 2 * count + i);
    const auto high = hn::Max(red, hn::Max(green, blue));
    const auto chroma = hn::Sub(high, hn::Min(red, hn::Min(green, blue)));

    const auto hue =
        hn::Add(nearest(hn::Mul(hue_in_sixths(tag, red, green, blue, high, chroma), all(30))), all(hue_steps));
    auto saturation = nearest(hn::Div(hn::Mul(chroma, all(255)), hn::Max(high, all(1))));
    saturation = hn::Min(hn::Floor(hn::Mul(saturation, all(saturation_factor))), all(255));

    const auto new_chroma = hn::Mul(hn::Mul(high, saturation), all(1.0F / 255));
    for (size_t plane = 0; plane < 3; ++plane) {
      const auto value = channel_of_hue(tag, hn::Mul(hue, all(1.0F / 30)), static_cast<int>(plane), high, new_chroma);
      hn::StoreU(to_bytes(tag, value), hn::Rebind<uint8_t, decltype(tag)>(), planes + plane * count + i);
    }
  });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {
HWY_EXPORT(change_hsv_planes);
static void change_hsv_planes(uint8_t* planes, size_t count, float saturation_factor, float hue_steps) {
  HWY_DYNAMIC_DISPATCH(change_hsv_planes)(planes, count, saturation_factor, hue_steps);
}
}  // namespace lockstep::simd

void lockstep::scale_levels(Image& image, float factor, float offset) {
  std::array<uint8_t, 256> levels{};
  for (size_t i = 0; i < levels.size(); ++i) {
    levels[i] = static_cast<uint8_t>(std::clamp(static_cast<float>(i) * factor + offset, 0.0F, 255.0F));
  }
  const size_t channels = image.channels;
  uint8_t* const end = image.pixels.data() + image.pixels.size();
  for (uint8_t* pixel = image.pixels.data(); pixel < end; pixel += channels) {
    for (size_t c = 0; c < (channels >= 3 ? 3 : 1); ++c) pixel[c] = levels[pixel[c]];
  }
}

void lockstep::change_hsv(Image& image, float saturation_factor, int hue_steps) {
  if (image.channels < 3) return;
  const size_t width = image.size.width;
  const size_t channels = image.channels;
  std::vector<uint8_t> memory(3 * width);
  uint8_t* const planes = memory.data();
  for (int y = 0; y < image.size.height; ++y) {
    uint8_t* const row = image.row(y);
    for (size_t x = 0; x < width; ++x) {
      for (size_t c = 0; c < 3; ++c) planes[c * width + x] = row[x * channels + c];
    }
    simd::change_hsv_planes(planes, width, saturation_factor, static_cast<float>(hue_steps));
    for (size_t x = 0; x < width; ++x) {
      for (size_t c = 0; c < 3; ++c) row[x * channels + c] = planes[c * width + x];
    }
  }
}
#endif
