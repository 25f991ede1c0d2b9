#include "lib/ops/ragged/rows_simd.h"

#include <cmath>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/ragged/rows_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "lib/ops/bf16/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

using Vector = hn::Vec<Wide>;
constexpr auto kLanes = static_cast<int64_t>(kWideLanes);

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Wide(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Wide(), to); }
HWY_INLINE Vector all(float value) { return hn::Set(Wide(), value); }
HWY_INLINE float total(Vector value) { return hn::GetLane(hn::SumOfLanes(Wide(), value)); }

HWY_INLINE Vector only(AllLanes /*lanes*/, Vector value) { return value; }
HWY_INLINE Vector only(FirstLanes lanes, Vector value) {
  return hn::IfThenElseZero(hn::FirstN(Wide(), lanes.count), value);
}

/// Calls body(lanes, index, channel) over the values of sample `n`. If kWidth is above 0, the sample is one row of that
/// width.
template <int64_t kWidth, class Body>
HWY_INLINE void for_each_of(const NormExtent extent, int64_t n, const Body body) {
  if constexpr (kWidth > 0) {
    unrolled<kWidth / kLanes>([&](auto j) HWY_ATTR { body(AllLanes(), n * kWidth + j * kLanes, j * kLanes); });
  } else {
    const int64_t first = n * (extent.each + extent.padding);
    for (int64_t row = first; row < first + extent.each; row += extent.channels)
      for_each_lanes(extent.channels,
                     [&](auto lanes, int64_t channel) HWY_ATTR { body(lanes, row + channel, channel); });
  }
}

/// Short loops of unknown length cost more than their arithmetic, so the usual widths get code of their own.
template <class Body>
HWY_INLINE void with_width(const NormExtent& extent, const Body& body) {
  const int64_t width = extent.each == extent.channels && extent.padding == 0 ? extent.channels : 0;
  if (width == 64) return body(std::integral_constant<int64_t, 64>());
  if (width == 128) return body(std::integral_constant<int64_t, 128>());
  body(std::integral_constant<int64_t, 0>());
}

// Each pass covers all rows of the block, because otherwise one row's sums and square root would stall the next row.
template <int64_t kWidth>
HWY_FLATTEN void normalise_block(const NormExtent extent, const NormOperands in, const float* bias,
                                 const float* residual, bool relu, float* output) {
  const float share = 1 / static_cast<float>(extent.each);
  for (int64_t n = 0; n < extent.count; ++n) {
    Vector sum = all(0);
    for_each_of<kWidth>(
        extent, n, [&](auto lanes, int64_t i, int64_t) HWY_ATTR { sum = hn::Add(sum, load(lanes, in.input + i)); });
    in.moments[2 * n] = total(sum) * share;
  }
  for (int64_t n = 0; n < extent.count; ++n) {
    const Vector mean = all(in.moments[2 * n]);
    Vector squares = all(0);
    for_each_of<kWidth>(extent, n, [&](auto lanes, int64_t i, int64_t) HWY_ATTR {
      const Vector centred = only(lanes, hn::Sub(load(lanes, in.input + i), mean));
      squares = hn::MulAdd(centred, centred, squares);
      hwy::Prefetch(output + i);
      if (residual != nullptr) hwy::Prefetch(residual + i);
    });
    in.moments[2 * n + 1] = 1 / std::sqrt(total(squares) * share + in.epsilon);
  }
  for (int64_t n = 0; n < extent.count; ++n) {
    const Vector mean = all(in.moments[2 * n]);
    const Vector scale = all(in.moments[2 * n + 1]);
    for_each_of<kWidth>(extent, n, [&](auto lanes, int64_t i, int64_t c) HWY_ATTR {
      const Vector normal = hn::Mul(hn::Sub(load(lanes, in.input + i), mean), scale);
      Vector value = hn::MulAdd(normal, load(lanes, in.weight + c), load(lanes, bias + c));
      if (residual != nullptr) value = hn::Add(value, load(lanes, residual + i));
      store(relu ? hn::IfThenZeroElse(hn::Le(value, all(0)), value) : value, lanes, output + i);
      hwy::Prefetch(in.input + i + extent.count * extent.each);
    });
  }
}

template <int64_t kWidth>
HWY_FLATTEN void normalise_block_backward(const NormExtent extent, const NormOperands in, const NormGradients g) {
  constexpr int64_t kAhead = 512;  // The hardware prefetcher does not follow five streams by itself.
  float* const of_bias = g.sums + extent.channels + extent.padding;
  const float share = 1 / static_cast<float>(extent.each);
  for (int64_t n = 0; n < extent.count; ++n) {
    const Vector mean = all(in.moments[2 * n]);
    const Vector scale = all(in.moments[2 * n + 1]);
    Vector sum = all(0);
    Vector along = all(0);
    for_each_of<kWidth>(extent, n, [&](auto lanes, int64_t i, int64_t c) HWY_ATTR {
      hwy::Prefetch(in.input + i + kAhead);
      hwy::Prefetch(g.of_output + i + kAhead);
      hwy::Prefetch(g.of_input + i + kAhead);
      Vector passed = load(lanes, g.of_output + i);
      if (g.output != nullptr) {
        hwy::Prefetch(g.output + i + kAhead);
        passed = hn::IfThenZeroElse(hn::Le(load(lanes, g.output + i), all(0)), passed);
      }
      if (g.of_residual != nullptr) store(passed, lanes, g.of_residual + i);
      const Vector normal = hn::Mul(hn::Sub(load(lanes, in.input + i), mean), scale);
      store(hn::MulAdd(passed, normal, load(lanes, g.sums + c)), lanes, g.sums + c);
      store(hn::Add(passed, load(lanes, of_bias + c)), lanes, of_bias + c);
      const Vector weighted = hn::Mul(passed, load(lanes, in.weight + c));
      store(weighted, lanes, g.of_input + i);
      sum = hn::Add(sum, weighted);
      along = hn::MulAdd(weighted, normal, along);
    });
    sum = all(total(sum) * share);
    along = hn::Mul(all(total(along) * share), scale);
    for_each_of<kWidth>(extent, n, [&](auto lanes, int64_t i, int64_t) HWY_ATTR {
      const Vector centred = hn::Sub(load(lanes, in.input + i), mean);
      const Vector shifted = hn::Sub(load(lanes, g.of_input + i), sum);
      store(hn::Mul(hn::NegMulAdd(centred, along, shifted), scale), lanes, g.of_input + i);
    });
  }
}

void normalise_rows(const NormExtent& extent, const NormOperands& operands, const float* bias, const float* residual,
                    bool relu, float* output) {
  with_width(extent,
             [&](auto width) HWY_ATTR { normalise_block<width>(extent, operands, bias, residual, relu, output); });
}

void normalise_rows_backward(const NormExtent& extent, const NormOperands& operands, const NormGradients& gradients) {
  with_width(extent, [&](auto width) HWY_ATTR { normalise_block_backward<width>(extent, operands, gradients); });
}

/// Sums kVectors vectors of the rows from `first` to `end`, in registers.
template <size_t kVectors, class T>
HWY_INLINE void sum_listed(const int32_t* first, const int32_t* end, const float* values, int64_t width, T* to) {
  std::array<Vector, kVectors> sum;
  unrolled<kVectors>([&](auto j) HWY_ATTR { sum[j] = all(0); });
  for (; first < end; ++first)
    unrolled<kVectors>([&](auto j) HWY_ATTR { sum[j] = hn::Add(sum[j], load(values + *first * width + j * kLanes)); });
  unrolled<kVectors>([&](auto j) HWY_ATTR { store(sum[j], AllLanes(), to + j * kLanes); });
}

template <class T>
int64_t sum_rows(const int32_t* starts, int64_t count, const int32_t* sources, const float* values, int64_t width,
                 T* sums, int32_t* kept) {
  int64_t found = 0;
  for (int32_t row = 0; row < count; ++row) {
    const int32_t* const first = sources + starts[row];
    const int32_t* const end = sources + starts[row + 1];
    if (kept != nullptr && first == end) continue;
    int64_t c = 0;
    for (; c + 8 * kLanes <= width; c += 8 * kLanes) sum_listed<8>(first, end, values + c, width, sums + c);
    for (; c < width; c += kLanes) sum_listed<1>(first, end, values + c, width, sums + c);
    if (kept != nullptr) kept[found] = row;
    ++found;
    sums += width;
  }
  return found;
}
LOCKSTEP_FOR_BOTH_TYPES(sum_rows)

void add_to_rows(const float* values, const int32_t* rows, int64_t count, int64_t width, float* out) {
  for (int64_t i = 0; i < count; ++i, values += width) {
    float* const row = out + rows[i] * width;
    for (int64_t c = 0; c < width; c += kLanes) store(hn::Add(load(row + c), load(values + c)), row + c);
  }
}

void add_rows(const float* values, int64_t count, int64_t width, float* sums) {
  for (int64_t c = 0; c < width; c += kLanes) {
    std::array<Vector, 2> sum{load(sums + c), count % 2 == 1 ? load(values + c) : all(0)};
    for (int64_t row = count % 2; row < count; row += 2)
      unrolled<2>([&](auto i) HWY_ATTR { sum[i] = hn::Add(sum[i], load(values + (row + i) * width + c)); });
    store(hn::Add(sum[0], sum[1]), sums + c);
  }
}

void add_rectified(const float* base, const float* values, int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector value = load(values + i);
    store(hn::Add(load(base + i), hn::IfThenZeroElse(hn::Le(value, all(0)), value)), out + i);
  }
}

void pass_where_positive(const float* values, const float* gradient, int64_t count, float* passed) {
  for (int64_t i = 0; i < count; i += kLanes)
    store(hn::IfThenZeroElse(hn::Le(load(values + i), all(0)), load(gradient + i)), passed + i);
}

void softmax_square(float* values, int64_t count, int64_t stride, float scale) {
  for (float* row = values; row < values + count * stride; row += stride) {
    const auto within = [&](int64_t c) HWY_ATTR { return hn::FirstN(Wide(), HWY_MIN(HWY_MAX(count - c, 0), kLanes)); };
    Vector most = all(row[0]);
    for (int64_t c = 0; c < stride; c += kLanes) most = hn::IfThenElse(within(c), hn::Max(most, load(row + c)), most);
    most = hn::MaxOfLanes(Wide(), most);
    Vector sum = all(0);
    for (int64_t c = 0; c < stride; c += kLanes) {
      // Clamped, because denormal weights would slow down the matrix multiplications that follow.
      const Vector exponent = hn::Max(hn::Mul(hn::Sub(load(row + c), most), all(scale)), all(-40));
      const Vector weight = hn::IfThenElseZero(within(c), hn::Exp(Wide(), exponent));
      store(weight, row + c);
      sum = hn::Add(sum, weight);
    }
    sum = all(1 / total(sum));
    for (int64_t c = 0; c < stride; c += kLanes) store(hn::Mul(load(row + c), sum), row + c);
  }
}

void softmax_square_backward(const float* softmax, float* gradient, int64_t count, int64_t stride, float scale) {
  for (int64_t row = 0; row < count * stride; row += stride) {
    Vector along = all(0);
    for (int64_t i = row; i < row + stride; i += kLanes)
      along = hn::MulAdd(load(softmax + i), load(gradient + i), along);
    along = all(total(along));
    for (int64_t i = row; i < row + stride; i += kLanes)
      store(hn::Mul(hn::Mul(hn::Sub(load(gradient + i), along), load(softmax + i)), all(scale)), gradient + i);
  }
}

void max_of_rows(const float* values, int64_t count, int64_t width, float* largest, int32_t* where) {
  const hn::RebindToSigned<Wide> whole;
  for (int64_t c = 0; c < width; c += kLanes) {
    Vector most = load(values + c);
    auto at = hn::Zero(whole);
    for (int32_t row = 1; row < count; ++row) {
      const Vector value = load(values + row * width + c);
      const auto wins = hn::Or(hn::Gt(value, most), hn::IsNaN(value));
      most = hn::IfThenElse(wins, value, most);
      at = hn::IfThenElse(hn::RebindMask(whole, wins), hn::Set(whole, row), at);
    }
    store(most, largest + c);
    hn::StoreU(at, whole, where + c);
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(normalise_rows);
HWY_EXPORT(normalise_rows_backward);
LOCKSTEP_EXPORT_BOTH_TYPES(sum_rows);
HWY_EXPORT(add_to_rows);
HWY_EXPORT(add_rows);
HWY_EXPORT(add_rectified);
HWY_EXPORT(pass_where_positive);
HWY_EXPORT(softmax_square);
HWY_EXPORT(softmax_square_backward);
HWY_EXPORT(max_of_rows);

void normalise_rows(const NormExtent& extent, const NormOperands& in, const float* bias, const float* residual,
                    bool relu, float* output) {
  HWY_DYNAMIC_DISPATCH(normalise_rows)(extent, in, bias, residual, relu, output);
}

void normalise_rows_backward(const NormExtent& extent, const NormOperands& in, const NormGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(normalise_rows_backward)(extent, in, gradients);
}

int64_t sum_sources(const int32_t* starts, int64_t count, const int32_t* sources, const float* values, int64_t width,
                    float* sums, int32_t* kept) {
  return HWY_DYNAMIC_DISPATCH(sum_rows_float)(starts, count, sources, values, width, sums, kept);
}

int64_t sum_sources(const int32_t* starts, int64_t count, const int32_t* sources, const float* values, int64_t width,
                    Bf16* sums, int32_t* kept) {
  return HWY_DYNAMIC_DISPATCH(sum_rows_bf16)(starts, count, sources, values, width, sums, kept);
}

void add_to_rows(const float* values, const int32_t* rows, int64_t count, int64_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(add_to_rows)(values, rows, count, width, out);
}

void add_rows(const float* values, int64_t count, int64_t width, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_rows)(values, count, width, sums);
}

void add_rectified(const float* base, const float* values, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(add_rectified)(base, values, count, out);
}

void pass_where_positive(const float* values, const float* gradient, int64_t count, float* passed) {
  HWY_DYNAMIC_DISPATCH(pass_where_positive)(values, gradient, count, passed);
}

void softmax_square(float* values, int64_t count, int64_t stride, float scale) {
  HWY_DYNAMIC_DISPATCH(softmax_square)(values, count, stride, scale);
}

void softmax_square_backward(const float* softmax, float* gradient, int64_t count, int64_t stride, float scale) {
  HWY_DYNAMIC_DISPATCH(softmax_square_backward)(softmax, gradient, count, stride, scale);
}

void max_of_rows(const float* values, int64_t count, int64_t width, float* largest, int32_t* where) {
  HWY_DYNAMIC_DISPATCH(max_of_rows)(values, count, width, largest, where);
}

}  // namespace lockstep::simd
#endif
