#include "lib/ops/gemm/softmax_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/gemm/softmax_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/norm/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

HWY_INLINE Floats or_minus_infinity(AllLanes /*lanes*/, Floats values) { return values; }
HWY_INLINE Floats or_minus_infinity(FirstLanes lanes, Floats values) {
  return hn::IfThenElse(hn::FirstN(Wide(), lanes.count), values, splat(-INFINITY));
}

HWY_FLATTEN void softmax_row(float* scores, size_t count, float scale, const float* bias) {
  const auto term = [=](auto lanes, size_t i) HWY_ATTR {
    const Floats shift = bias != nullptr ? load(lanes, bias + i) : splat(0);
    return or_minus_infinity(lanes, hn::MulAdd(load(lanes, scores + i), splat(scale), shift));
  };
  Floats largest = splat(std::numeric_limits<float>::lowest());
  for_each_lanes(count, [&](auto lanes, size_t i) HWY_ATTR { largest = hn::Max(largest, term(lanes, i)); });
  largest = hn::MaxOfLanes(Wide(), largest);
  Floats sum = splat(0);
  for_each_lanes(count, [&](auto lanes, size_t i) HWY_ATTR {
    const Floats value = exponential(hn::Sub(term(lanes, i), largest));
    sum = hn::Add(sum, value);
    store(value, lanes, scores + i);
  });
  const float total = hn::GetLane(hn::SumOfLanes(Wide(), sum));
  const Floats share = splat(total == 0 ? 0 : 1 / total);
  for_each_lanes(
      count, [&](auto lanes, size_t i) HWY_ATTR { store(hn::Mul(load(lanes, scores + i), share), lanes, scores + i); });
}

HWY_FLATTEN void softmax_row_backward(const float* softmax, float* gradient, size_t count, float scale,
                                      float* of_bias) {
  Floats along = splat(0);
  for_each_lanes(count, [&](auto lanes, size_t i) HWY_ATTR {
    along = hn::MulAdd(load(lanes, softmax + i), load(lanes, gradient + i), along);
  });
  along = hn::SumOfLanes(Wide(), along);
  for_each_lanes(count, [&](auto lanes, size_t i) HWY_ATTR {
    const Floats value = hn::Mul(load(lanes, softmax + i), hn::Sub(load(lanes, gradient + i), along));
    if (of_bias != nullptr) store(hn::Add(load(lanes, of_bias + i), value), lanes, of_bias + i);
    store(hn::Mul(value, splat(scale)), lanes, gradient + i);
  });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(softmax_row);
HWY_EXPORT(softmax_row_backward);

void softmax_row(float* scores, size_t count, float scale, const float* bias) {
  HWY_DYNAMIC_DISPATCH(softmax_row)(scores, count, scale, bias);
}

void softmax_row_backward(const float* softmax, float* gradient, size_t count, float scale, float* of_bias) {
  HWY_DYNAMIC_DISPATCH(softmax_row_backward)(softmax, gradient, count, scale, of_bias);
}

}  // namespace lockstep::simd
#endif
