#include "lib/ops/gemm/dense_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/gemm/dense_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/bf16/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Calls body(lanes, index of the value, column).
template <class Body>
HWY_INLINE void for_each_in_rows(const Rows extent, const Body body) {
  for (int64_t start = 0; start < extent.rows * extent.stride; start += extent.stride)
    for_each_lanes(extent.columns, [&](auto lanes, size_t column) HWY_ATTR { body(lanes, start + column, column); });
}

void shift_and_activate(const Rows& extent, const float* shift, float slope, float* values) {
  for_each_in_rows(extent, [=](auto lanes, size_t i, size_t column) HWY_ATTR {
    const Floats value = hn::Add(load(lanes, values + i), load(lanes, shift + column));
    store(sloped(value, value, slope), lanes, values + i);
  });
}

template <class T>
void pass_gradient(const Rows& extent, const T* output, float slope, const T* grad, T* passed, float* sums) {
  for_each_in_rows(extent, [=](auto lanes, size_t i, size_t column) HWY_ATTR {
    Floats value = load(lanes, grad + i);
    if (output != nullptr) {
      value = sloped(load(lanes, output + i), value, slope);
      store(value, lanes, passed + i);
    }
    store(hn::Add(load(lanes, sums + column), value), lanes, sums + column);
  });
}
LOCKSTEP_FOR_BOTH_TYPES(pass_gradient)

void add_to_doubles(const Rows& extent, const float* values, double* totals) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  for (int64_t row = 0; row < extent.rows; ++row, values += extent.stride, totals += extent.columns) {
    int64_t i = 0;
    for (; i + lanes <= extent.columns; i += lanes)
      hn::StoreU(hn::Add(hn::LoadU(wide, totals + i), hn::PromoteTo(wide, hn::LoadU(narrow, values + i))), wide,
                 totals + i);
    for (; i < extent.columns; ++i) totals[i] += values[i];
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(shift_and_activate);
LOCKSTEP_EXPORT_BOTH_TYPES(pass_gradient);
HWY_EXPORT(add_to_doubles);

void shift_and_activate(const Rows& extent, const float* shift, float slope, float* values) {
  HWY_DYNAMIC_DISPATCH(shift_and_activate)(extent, shift, slope, values);
}

void pass_gradient(const Rows& extent, const float* output, float slope, const float* grad, float* passed,
                   float* sums) {
  HWY_DYNAMIC_DISPATCH(pass_gradient_float)(extent, output, slope, grad, passed, sums);
}

void pass_bf16_gradient(const Rows& extent, const Bf16* output, float slope, const Bf16* grad, Bf16* passed,
                        float* sums) {
  HWY_DYNAMIC_DISPATCH(pass_gradient_bf16)(extent, output, slope, grad, passed, sums);
}

void add_to_doubles(const Rows& extent, const float* values, double* totals) {
  HWY_DYNAMIC_DISPATCH(add_to_doubles)(extent, values, totals);
}

}  // namespace lockstep::simd
#endif
