#include "lib/imaging/resample_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/imaging/resample_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/imaging/pixels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

void blend_rows(const uint8_t* rows, size_t stride, const float* weights, int taps, size_t count, float* out) {
  for_each_vector(count, [&](auto tag, size_t i) HWY_ATTR {
    auto sum = hn::Zero(tag);
    for (int t = 0; t < taps; ++t) {
      sum = hn::MulAdd(load_bytes(tag, rows + t * stride + i), hn::Set(tag, weights[t]), sum);
    }
    hn::StoreU(sum, tag, out + i);
  });
}

// One vector is one pixel. Its spare lane is overwritten by the next pixel.
template <size_t kChannels, size_t kLanes, int kTaps = 0>
void blend_each_pixel(const float* row, const int* first, const float* weights, int given_taps, size_t pixels,
                      float* out) {
  const int taps = kTaps > 0 ? kTaps : given_taps;
  const hn::FixedTag<float, kLanes> tag;
  for (size_t p = 0; p < pixels; ++p, weights += taps) {
    const float* source = row + first[p] * kChannels;
    auto sum = hn::Zero(tag);
    for (int t = 0; t < taps; ++t)
      sum = hn::MulAdd(hn::LoadU(tag, source + t * kChannels), hn::Set(tag, weights[t]), sum);
    hn::StoreU(sum, tag, out + p * kChannels);
  }
}

void blend_pixels(const float* row, int channels, const int* first, const float* weights, int taps, size_t pixels,
                  float* scratch, uint8_t* out) {
  if (channels == 3) {
    // A scaled JPEG is rarely shrunk by more than 2, and those few taps are worth unrolling.
    const auto blend = taps == 2   ? blend_each_pixel<3, 4, 2>
                       : taps == 3 ? blend_each_pixel<3, 4, 3>
                       : taps == 4 ? blend_each_pixel<3, 4, 4>
                                   : blend_each_pixel<3, 4>;
    blend(row, first, weights, taps, pixels, scratch);
  } else {
    blend_each_pixel<1, 1>(row, first, weights, taps, pixels, scratch);
  }
  for_each_vector(pixels * channels, [&](auto tag, size_t i) HWY_ATTR {
    hn::StoreU(to_bytes(tag, hn::LoadU(tag, scratch + i)), hn::Rebind<uint8_t, decltype(tag)>(), out + i);
  });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(blend_rows);
HWY_EXPORT(blend_pixels);

void blend_rows(const uint8_t* rows, size_t stride, const float* weights, int taps, size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(blend_rows)(rows, stride, weights, taps, count, out);
}

void blend_pixels(const float* row, int channels, const int* first, const float* weights, int taps, size_t pixels,
                  float* scratch, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(blend_pixels)(row, channels, first, weights, taps, pixels, scratch, out);
}

}  // namespace lockstep::simd
#endif
