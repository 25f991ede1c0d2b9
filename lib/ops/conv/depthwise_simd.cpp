#include "lib/ops/conv/depthwise_simd.h"

#include <algorithm>
#include <vector>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/conv/depthwise_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/bf16/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

// Seven sums of two vectors, and the two vectors that multiply them all, fill 16 registers. The feature maps of most
// networks are multiples of 7 wide.
constexpr size_t kVectors = kWideLanes == kStrip ? 1 : 2;
constexpr size_t kBand = kVectors * kWideLanes;
constexpr size_t kMostSums = 14 / kVectors;
using Band = std::array<Floats, kVectors>;

/// Calls body(vector, lanes) for the vectors of a band that begins `left` channels before the end.
template <class Body>
HWY_INLINE void for_each_in_band(size_t left, const Body& body) {
  unrolled<kVectors>([&](auto j) HWY_ATTR {
    if (HWY_LIKELY(left >= (j + 1) * kWideLanes)) {
      body(j, AllLanes());
    } else if (left > j * kWideLanes) {
      body(j, FirstLanes{left - j * kWideLanes});
    }
  });
}

HWY_INLINE size_t place_of(size_t channel, size_t strip_stride) {
  return channel / kStrip * strip_stride + channel % kStrip;
}

template <class T>
HWY_FLATTEN void pack(const ImageLine line, float* packed, size_t strip_stride) {
  const T* pixel = static_cast<const T*>(line.values);
  for (size_t x = 0; x < line.pixels; ++x, pixel += line.pixel_stride, packed += kStrip) {
    for_each_lanes(line.channels, [&](auto lanes, size_t c) HWY_ATTR {
      store(load(lanes, pixel + c), AllLanes(), packed + place_of(c, strip_stride));
    });
  }
}

/// Computes the pixels from `x` on, up to kPixels of them, in all channels.
template <size_t kPixels, size_t kStep, class T>
HWY_NOINLINE HWY_FLATTEN void apply_to_block(const LineTaps in, const ImageLine output, size_t x) {
  const size_t pixels = output.pixels - x;
  for (size_t c = 0; c < output.channels; c += kBand) {
    const size_t offset = place_of(c, in.source_strip) + x * kStep * kStrip;
    const float* const filter = in.filters + place_of(c, in.filter_size * kStrip);
    T* const first = static_cast<T*>(output.values) + x * output.pixel_stride + c;
    // The hardware does not prefetch for stores that jump between several pixels.
    unrolled<kPixels>([&](auto i) HWY_ATTR { hwy::Prefetch(first + (kPixels + i) * output.pixel_stride); });
    std::array<Band, kPixels> sums;
    unrolled<kPixels>([&](auto i)
                          HWY_ATTR { unrolled<kVectors>([&](auto j) HWY_ATTR { sums[i][j] = hn::Zero(Wide()); }); });
    for (const LineTap tap : in.taps) {
      unrolled<kVectors>([&](auto j) HWY_ATTR {
        const Floats weight = load(AllLanes(), filter + tap.index * kStrip + j * kWideLanes);
        unrolled<kPixels>([&](auto i) HWY_ATTR {
          const Floats value = load(AllLanes(), tap.source + offset + i * kStep * kStrip + j * kWideLanes);
          sums[i][j] = hn::MulAdd(value, weight, sums[i][j]);
        });
      });
    }
    const auto store_all = [&](auto* to, size_t stride) HWY_ATTR {
      unrolled<kPixels>([&](auto i) HWY_ATTR {
        unrolled<kVectors>([&](auto j) HWY_ATTR { store(sums[i][j], AllLanes(), to + i * stride + j * kWideLanes); });
      });
    };
    if (HWY_LIKELY(pixels >= kPixels && c + kBand <= output.channels)) {
      store_all(first, output.pixel_stride);
      continue;
    }
    // Stores under conditions would keep the sums out of the registers.
    std::array<float, kPixels * kBand> whole;
    store_all(whole.data(), kBand);
    for (size_t i = 0; i < HWY_MIN(pixels, kPixels); ++i) {
      for_each_in_band(output.channels - c, [&](auto j, auto lanes) HWY_ATTR {
        store(load(AllLanes(), &whole[i * kBand + j * kWideLanes]), lanes,
              first + i * output.pixel_stride + j * kWideLanes);
      });
    }
  }
}

template <size_t kStep, class T>
void apply_to_line(const LineTaps& in, const ImageLine& output) {
  size_t x = 0;
  for (; x + kMostSums <= output.pixels + 2; x += kMostSums) apply_to_block<kMostSums, kStep, T>(in, output, x);
  for (; x + 4 < output.pixels; x += 7) apply_to_block<7, kStep, T>(in, output, x);
  if (x < output.pixels) apply_to_block<4, kStep, T>(in, output, x);
}

/// Adds the gradients of the kTaps taps from `taps` on, in the band that begins at channel `c`. `grad` begins there
/// too.
template <size_t kTaps, class T>
HWY_NOINLINE HWY_FLATTEN void differentiate_block(const LineTaps& in, const LineTap* taps, const ImageLine grad,
                                                  size_t c) {
  std::array<Band, kTaps> sums;
  std::array<const float*, kTaps> sources{};
  unrolled<kTaps>([&](auto i) HWY_ATTR {
    sources[i] = taps[i].source + place_of(c, in.source_strip);
    unrolled<kVectors>([&](auto j) HWY_ATTR { sums[i][j] = hn::Zero(Wide()); });
  });
  const size_t step = in.step * kStrip;
  const T* pixel = static_cast<const T*>(grad.values);
  const size_t end = grad.pixels * step;
  const size_t pixel_stride = grad.pixel_stride;
  for (size_t offset = 0; offset < end; offset += step, pixel += pixel_stride) {
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      const Floats gradient = load(AllLanes(), pixel + j * kWideLanes);
      unrolled<kTaps>([&](auto i) HWY_ATTR {
        sums[i][j] = hn::MulAdd(load(AllLanes(), sources[i] + offset + j * kWideLanes), gradient, sums[i][j]);
      });
    });
  }
  float* const filter = in.filters + place_of(c, in.filter_size * kStrip);
  unrolled<kTaps>([&](auto i) HWY_ATTR {
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      float* const total = filter + taps[i].index * kStrip + j * kWideLanes;
      store(hn::Add(load(AllLanes(), total), sums[i][j]), AllLanes(), total);
    });
  });
}

template <class T>
void differentiate_line(const LineTaps& in, const ImageLine& grad) {
  constexpr size_t kMostTaps = kVectors == 1 ? 9 : 7;  // Each tap also needs a register for its address.
  const size_t blocks = hwy::DivCeil(in.taps.size(), kMostTaps);
  for (size_t c = 0; c < grad.channels; c += kBand) {
    ImageLine band = grad;
    band.values = static_cast<T*>(grad.values) + c;
    if (const size_t left = grad.channels - c; left < kBand) {  // The last band is filled up with zeros.
      thread_local std::vector<T> whole;
      whole.assign(grad.pixels * kBand, T());
      for (size_t x = 0; x < grad.pixels; ++x)
        std::copy_n(static_cast<T*>(band.values) + x * grad.pixel_stride, left, &whole[x * kBand]);
      band.values = whole.data();
      band.pixel_stride = kBand;
    }
    for (size_t block = 0, first = 0; block < blocks; ++block) {
      const size_t count = (in.taps.size() - first) / (blocks - block);
      unrolled<kMostTaps>([&](auto i) HWY_ATTR {
        if (i + 1 == count) differentiate_block<i + 1, T>(in, &in.taps[first], band, c);
      });
      first += count;
    }
  }
}

void pack_line(const ImageLine& line, float* packed, size_t strip_stride) {
  line.is_bf16 ? pack<Bf16>(line, packed, strip_stride) : pack<float>(line, packed, strip_stride);
}

void apply_taps(const LineTaps& in, const ImageLine& output) {
  if (output.is_bf16) return in.step == 1 ? apply_to_line<1, Bf16>(in, output) : apply_to_line<2, Bf16>(in, output);
  in.step == 1 ? apply_to_line<1, float>(in, output) : apply_to_line<2, float>(in, output);
}

void differentiate_taps(const LineTaps& in, const ImageLine& grad) {
  grad.is_bf16 ? differentiate_line<Bf16>(in, grad) : differentiate_line<float>(in, grad);
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(pack_line);
HWY_EXPORT(apply_taps);
HWY_EXPORT(differentiate_taps);

void pack_line(const ImageLine& line, float* packed, size_t strip_stride) {
  HWY_DYNAMIC_DISPATCH(pack_line)(line, packed, strip_stride);
}

void apply_taps(const LineTaps& taps, const ImageLine& output) { HWY_DYNAMIC_DISPATCH(apply_taps)(taps, output); }

void differentiate_taps(const LineTaps& taps, const ImageLine& grad_output) {
  HWY_DYNAMIC_DISPATCH(differentiate_taps)(taps, grad_output);
}

}  // namespace lockstep::simd
#endif
