#include "lib/ops/pool/pooling_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/pool/pooling_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/bf16/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

using IndexTag = hn::RebindToSigned<Wide>;
using ByteTag = hn::Rebind<uint8_t, Wide>;

/// A pixel on the other side of the pooling, and the position in the window that links it to the current pixel.
struct Link {
  int64_t offset;
  int32_t position;
};

struct Links {
  void add(int64_t offset, int64_t position) { all[count++] = {offset, static_cast<int32_t>(position)}; }

  std::array<Link, 256> all;
  size_t count = 0;
};

template <class T>
void pool_line_of(const Pooling p, int64_t line) {
  const T* const image = static_cast<const T*>(p.input) + line / p.output_height * p.height * p.width * p.channels;
  const int64_t top = line % p.output_height * p.stride - p.padding;
  const Floats area = hn::Set(Wide(), static_cast<float>(p.size * p.size));
  Links links;
  for (int64_t column = 0; column < p.output_width; ++column) {
    const int64_t left = column * p.stride - p.padding;
    links.count = 0;
    for (int64_t y = HWY_MAX(top, 0); y < HWY_MIN(top + p.size, p.height); ++y) {
      for (int64_t x = HWY_MAX(left, 0); x < HWY_MIN(left + p.size, p.width); ++x)
        links.add((y * p.width + x) * p.channels, (y - top) * p.size + x - left);
    }
    const size_t count = links.count;
    const int64_t first = (line * p.output_width + column) * p.channels;
    for_each_lanes(p.channels, [&](auto lanes, size_t c) HWY_ATTR {
      Floats result = load(lanes, image + links.all[0].offset + c);
      if (p.winners == nullptr) {
        for (size_t i = 1; i < count; ++i) result = hn::Add(result, load(lanes, image + links.all[i].offset + c));
        result = hn::Div(result, area);
      } else {
        auto winner = hn::Set(IndexTag(), links.all[0].position);
        for (size_t i = 1; i < count; ++i) {
          const Floats value = load(lanes, image + links.all[i].offset + c);
          const auto wins = hn::Or(hn::Gt(value, result), hn::IsNaN(value));
          result = hn::IfThenElse(wins, value, result);
          winner = hn::IfThenElse(hn::RebindMask(IndexTag(), wins), hn::Set(IndexTag(), links.all[i].position), winner);
        }
        store_lanes(hn::DemoteTo(ByteTag(), winner), ByteTag(), lanes, p.winners + first + c);
      }
      store(result, lanes, static_cast<T*>(p.output) + first + c);
    });
  }
}

// Each input pixel gathers from the windows that hold it, so that no two threads write to one pixel.
template <class T>
void pool_line_backward_of(const Pooling p, int64_t line) {
  const auto first_window = [&](int64_t padded) { return padded < p.size ? 0 : (padded - p.size) / p.stride + 1; };
  const int64_t first_line = line / p.height * p.output_height;
  const int64_t y = line % p.height + p.padding;
  const int64_t first_row = first_window(y);
  const int64_t end_row = HWY_MIN(y / p.stride + 1, p.output_height);
  const Floats area = hn::Set(Wide(), static_cast<float>(p.size * p.size));
  Links links;
  int64_t first_column = 0;
  for (int64_t x = p.padding; x < p.width + p.padding; ++x) {
    while (first_column * p.stride + p.size <= x) ++first_column;
    links.count = 0;
    for (int64_t row = first_row; row < end_row; ++row) {
      for (int64_t column = first_column; column * p.stride <= x && column < p.output_width; ++column) {
        links.add(((first_line + row) * p.output_width + column) * p.channels,
                  (y - row * p.stride) * p.size + x - column * p.stride);
      }
    }
    const size_t count = links.count;
    T* const result = static_cast<T*>(p.input) + (line * p.width + x - p.padding) * p.channels;
    for_each_lanes(p.channels, [&](auto lanes, size_t c) HWY_ATTR {
      Floats sum = hn::Zero(Wide());
      for (size_t i = 0; i < count; ++i) {
        const Floats gradient = load(lanes, static_cast<const T*>(p.output) + links.all[i].offset + c);
        if (p.winners == nullptr) {
          sum = hn::Add(sum, hn::Div(gradient, area));
          continue;
        }
        const auto winner =
            hn::PromoteTo(IndexTag(), load_lanes(ByteTag(), lanes, p.winners + links.all[i].offset + c));
        const auto has_won = hn::Eq(winner, hn::Set(IndexTag(), links.all[i].position));
        sum = hn::Add(sum, hn::IfThenElseZero(hn::RebindMask(Wide(), has_won), gradient));
      }
      store(sum, lanes, result + c);
    });
  }
}

void pool_line(const Pooling& pooling, int64_t line) {
  (pooling.is_bf16 ? pool_line_of<Bf16> : pool_line_of<float>)(pooling, line);
}

void pool_line_backward(const Pooling& pooling, int64_t line) {
  (pooling.is_bf16 ? pool_line_backward_of<Bf16> : pool_line_backward_of<float>)(pooling, line);
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(pool_line);
HWY_EXPORT(pool_line_backward);

void pool_line(const Pooling& pooling, int64_t output_line) { HWY_DYNAMIC_DISPATCH(pool_line)(pooling, output_line); }

void pool_line_backward(const Pooling& pooling, int64_t input_line) {
  HWY_DYNAMIC_DISPATCH(pool_line_backward)(pooling, input_line);
}

}  // namespace lockstep::simd
#endif
