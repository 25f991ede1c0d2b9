#include "lib/ops/gemm/dense_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/gemm/dense_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Calls body(tag, index of the value, column).
template <class Body>
HWY_INLINE void for_each_in_rows(const Rows extent, const Body body) {
  for (int64_t start = 0; start < extent.rows * extent.stride; start += extent.stride)
    for_each_vector(extent.columns, [&](auto tag, size_t column) HWY_ATTR { body(tag, start + column, column); });
}

template <class Tag>
HWY_INLINE auto sloped(Tag tag, hn::Vec<Tag> sign, hn::Vec<Tag> value, float slope) {
  return hn::IfThenElse(hn::Le(sign, hn::Zero(tag)), hn::Mul(value, hn::Set(tag, slope)), value);
}

void shift_and_activate(const Rows& extent, const float* shift, float slope, float* values) {
  for_each_in_rows(extent, [=](auto tag, size_t i, size_t column) HWY_ATTR {
    const auto value = hn::Add(hn::LoadU(tag, values + i), hn::LoadU(tag, shift + column));
    hn::StoreU(sloped(tag, value, value, slope), tag, values + i);
  });
}

void pass_gradient(const Rows& extent, const float* output, float slope, const float* grad, float* passed,
                   float* sums) {
  for_each_in_rows(extent, [=](auto tag, size_t i, size_t column) HWY_ATTR {
    auto value = hn::LoadU(tag, grad + i);
    if (output != nullptr) {
      value = sloped(tag, hn::LoadU(tag, output + i), value, slope);
      hn::StoreU(value, tag, passed + i);
    }
    hn::StoreU(hn::Add(hn::LoadU(tag, sums + column), value), tag, sums + column);
  });
}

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
HWY_EXPORT(pass_gradient);
HWY_EXPORT(add_to_doubles);

void shift_and_activate(const Rows& extent, const float* shift, float slope, float* values) {
  HWY_DYNAMIC_DISPATCH(shift_and_activate)(extent, shift, slope, values);
}

void pass_gradient(const Rows& extent, const float* output, float slope, const float* grad, float* passed,
                   float* sums) {
  HWY_DYNAMIC_DISPATCH(pass_gradient)(extent, output, slope, grad, passed, sums);
}

void add_to_doubles(const Rows& extent, const float* values, double* totals) {
  HWY_DYNAMIC_DISPATCH(add_to_doubles)(extent, values, totals);
}

}  // namespace lockstep::simd
#endif
