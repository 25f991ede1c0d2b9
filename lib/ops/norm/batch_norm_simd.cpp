#include "lib/ops/norm/batch_norm_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/norm/batch_norm_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Calls body(tag, index of the value, index in the period).
template <class Body>
HWY_INLINE void for_each_value(size_t count, size_t period, const Body body) {
  for (size_t start = 0; start < count; start += period) {
    for_each_vector(HWY_MIN(period, count - start), [&](auto tag, size_t j) HWY_ATTR { body(tag, start + j, j); });
  }
}

template <class Tag>
HWY_INLINE void accumulate(Tag tag, hn::Vec<Tag> left, hn::Vec<Tag> right, float* sums, float* products) {
  hn::StoreU(hn::Add(left, hn::LoadU(tag, sums)), tag, sums);
  hn::StoreU(hn::MulAdd(left, right, hn::LoadU(tag, products)), tag, products);
}

template <class Tag>
HWY_INLINE auto scaled(Tag tag, const NormForward& norm, hn::Vec<Tag> centred, size_t j) {
  return hn::MulAdd(centred, hn::LoadU(tag, norm.scale + j), hn::LoadU(tag, norm.bias + j));
}

template <class Tag>
HWY_INLINE auto through_activation(Tag tag, const NormForward& norm, hn::Vec<Tag> y, hn::Vec<Tag> grad) {
  return hn::IfThenElse(hn::Le(y, hn::Zero(tag)), hn::Mul(grad, hn::Set(tag, norm.slope)), grad);
}

void sum_moments(const float* x, size_t count, size_t period, const float* centre, float* sums, float* squares) {
  for_each_value(count, period, [=](auto tag, size_t i, size_t j) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(tag, x + i), hn::LoadU(tag, centre + j));
    accumulate(tag, centred, centred, sums + j, squares + j);
  });
}

void normalise(const NormForward& norm, const float* x, const float* residual, size_t count, float* y) {
  for_each_value(count, norm.period, [=](auto tag, size_t i, size_t j) HWY_ATTR {
    auto value = scaled(tag, norm, hn::Sub(hn::LoadU(tag, x + i), hn::LoadU(tag, norm.mean + j)), j);
    if (residual != nullptr) value = hn::Add(value, hn::LoadU(tag, residual + i));
    // Not Max(), which would hide a NaN.
    hn::StoreU(through_activation(tag, norm, value, value), tag, y + i);
  });
}

void sum_gradients(const NormForward& norm, const float* x, const float* y, const float* grad_y, size_t count,
                   float* passed, float* sums, float* products) {
  for_each_value(count, norm.period, [=](auto tag, size_t i, size_t j) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(tag, x + i), hn::LoadU(tag, norm.mean + j));
    const auto output = y != nullptr ? hn::LoadU(tag, y + i) : scaled(tag, norm, centred, j);
    const auto grad = through_activation(tag, norm, output, hn::LoadU(tag, grad_y + i));
    if (passed != nullptr) hn::StoreU(grad, tag, passed + i);
    accumulate(tag, grad, centred, sums + j, products + j);
  });
}

void input_gradient(const NormForward& norm, const float* x, const float* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, float* grad_x) {
  for_each_value(count, norm.period, [=](auto tag, size_t i, size_t j) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(tag, x + i), hn::LoadU(tag, norm.mean + j));
    auto passed = hn::LoadU(tag, grad + i);
    if (!has_passed) passed = through_activation(tag, norm, scaled(tag, norm, centred, j), passed);
    const auto correction = hn::MulAdd(centred, hn::LoadU(tag, slope + j), hn::LoadU(tag, offset + j));
    hn::StoreU(hn::MulAdd(passed, hn::LoadU(tag, norm.scale + j), correction), tag, grad_x + i);
  });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(sum_moments);
HWY_EXPORT(normalise);
HWY_EXPORT(sum_gradients);
HWY_EXPORT(input_gradient);

void sum_moments(const float* x, size_t count, size_t period, const float* centre, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(sum_moments)(x, count, period, centre, sums, squares);
}

void normalise(const NormForward& norm, const float* x, const float* residual, size_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(normalise)(norm, x, residual, count, y);
}

void sum_gradients(const NormForward& norm, const float* x, const float* y, const float* grad_y, size_t count,
                   float* passed, float* sums, float* products) {
  HWY_DYNAMIC_DISPATCH(sum_gradients)(norm, x, y, grad_y, count, passed, sums, products);
}

void input_gradient(const NormForward& norm, const float* x, const float* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, float* grad_x) {
  HWY_DYNAMIC_DISPATCH(input_gradient)(norm, x, grad, has_passed, count, slope, offset, grad_x);
}

}  // namespace lockstep::simd
#endif
