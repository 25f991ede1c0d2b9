#include "lib/ops/norm/batch_norm_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/norm/batch_norm_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/norm/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Calls body(lanes, index of the value, index in the period).
template <class Body>
HWY_INLINE void for_each_value(size_t count, size_t period, const Body body) {
  for (size_t start = 0; start < count; start += period) {
    for_each_lanes(HWY_MIN(period, count - start), [&](auto lanes, size_t j) HWY_ATTR { body(lanes, start + j, j); });
  }
}

/// Calls body(the norm's Curve, lanes, index of the value, index in the period).
template <class Body>
HWY_INLINE void for_each_value(const NormForward& norm, size_t count, const Body body) {
  with_curve(norm.activation, norm.slope, [&](auto curve) HWY_ATTR {
    for_each_value(count, norm.period, [=](auto lanes, size_t i, size_t j) HWY_ATTR { body(curve, lanes, i, j); });
  });
}

/// One core gets more of the memory's bandwidth with these than from the hardware's prefetcher alone. Null is skipped.
template <class... T>
HWY_INLINE void fetch_ahead(size_t i, const T*... values) {
  constexpr size_t kBytesAhead = 2048;
  ((values != nullptr ? __builtin_prefetch(reinterpret_cast<const char*>(values + i) + kBytesAhead) : void()), ...);
}

template <class Lanes>
HWY_INLINE void accumulate(Lanes lanes, Floats left, Floats right, float* sums, float* products) {
  store(hn::Add(left, load(lanes, sums)), lanes, sums);
  store(hn::MulAdd(left, right, load(lanes, products)), lanes, products);
}

template <class Lanes>
HWY_INLINE Floats scaled(Lanes lanes, const NormForward& norm, Floats centred, size_t j) {
  return hn::MulAdd(centred, load(lanes, norm.scale + j), load(lanes, norm.bias + j));
}

template <class T>
void sum_moments(const T* x, size_t count, size_t period, const float* centre, float* sums, float* squares) {
  for_each_value(count, period, [=](auto lanes, size_t i, size_t j) HWY_ATTR {
    fetch_ahead(i, x);
    const Floats centred = hn::Sub(load(lanes, x + i), load(lanes, centre + j));
    accumulate(lanes, centred, centred, sums + j, squares + j);
  });
}

template <class T>
HWY_FLATTEN void normalise(const NormForward& norm, const T* x, const T* residual, size_t count, T* y) {
  for_each_value(norm, count, [=](auto curve, auto lanes, size_t i, size_t j) HWY_ATTR {
    fetch_ahead(i, x, residual, y);
    Floats value = scaled(lanes, norm, hn::Sub(load(lanes, x + i), load(lanes, norm.mean + j)), j);
    if (residual != nullptr) value = hn::Add(value, load(lanes, residual + i));
    store(curve.of(value), lanes, y + i);
  });
}

template <class T>
HWY_FLATTEN void sum_gradients(const NormForward& norm, const T* x, const T* y, const T* grad_y, size_t count,
                               T* passed, float* sums, float* products) {
  for_each_value(norm, count, [=](auto curve, auto lanes, size_t i, size_t j) HWY_ATTR {
    fetch_ahead(i, x, y, grad_y, passed);
    const Floats centred = hn::Sub(load(lanes, x + i), load(lanes, norm.mean + j));
    const Floats output = y != nullptr ? load(lanes, y + i) : scaled(lanes, norm, centred, j);
    const Floats grad = curve.back(output, load(lanes, grad_y + i));
    if (passed != nullptr) store(grad, lanes, passed + i);
    accumulate(lanes, grad, centred, sums + j, products + j);
  });
}

template <class T>
HWY_FLATTEN void input_gradient(const NormForward& norm, const T* x, const T* grad, bool has_passed, size_t count,
                                const float* slope, const float* offset, T* grad_x) {
  for_each_value(norm, count, [=](auto curve, auto lanes, size_t i, size_t j) HWY_ATTR {
    fetch_ahead(i, x, grad, grad_x);
    const Floats centred = hn::Sub(load(lanes, x + i), load(lanes, norm.mean + j));
    Floats passed = load(lanes, grad + i);
    if (!has_passed) passed = curve.back(scaled(lanes, norm, centred, j), passed);
    const Floats correction = hn::MulAdd(centred, load(lanes, slope + j), load(lanes, offset + j));
    store(hn::MulAdd(passed, load(lanes, norm.scale + j), correction), lanes, grad_x + i);
  });
}

template <class T>
HWY_FLATTEN void affine_backward(const NormForward& norm, const AffineBackward& operands, size_t count) {
  for_each_value(norm, count, [norm, in = operands](auto curve, auto lanes, size_t i, size_t j) HWY_ATTR {
    fetch_ahead(i, static_cast<const T*>(in.x), static_cast<const T*>(in.y), static_cast<const T*>(in.grad_y),
                static_cast<const T*>(in.passed), static_cast<const T*>(in.grad_x));
    const auto read = [&](const void* values) HWY_ATTR { return load(lanes, static_cast<const T*>(values) + i); };
    const Floats x = in.x != nullptr ? read(in.x) : splat(0);
    const Floats grad = curve.back(in.y != nullptr ? read(in.y) : scaled(lanes, norm, x, j), read(in.grad_y));
    if (in.passed != nullptr) store(grad, lanes, static_cast<T*>(in.passed) + i);
    if (in.grad_x != nullptr) store(hn::Mul(grad, load(lanes, norm.scale + j)), lanes, static_cast<T*>(in.grad_x) + i);
    accumulate(lanes, grad, x, in.sums + j, in.products + j);
  });
}

LOCKSTEP_FOR_BOTH_TYPES(affine_backward)
LOCKSTEP_FOR_BOTH_TYPES(sum_moments)
LOCKSTEP_FOR_BOTH_TYPES(normalise)
LOCKSTEP_FOR_BOTH_TYPES(sum_gradients)
LOCKSTEP_FOR_BOTH_TYPES(input_gradient)

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

LOCKSTEP_EXPORT_BOTH_TYPES(sum_moments);
LOCKSTEP_EXPORT_BOTH_TYPES(normalise);
LOCKSTEP_EXPORT_BOTH_TYPES(sum_gradients);
LOCKSTEP_EXPORT_BOTH_TYPES(input_gradient);
LOCKSTEP_EXPORT_BOTH_TYPES(affine_backward);

void affine_backward(const NormForward& norm, const AffineBackward& operands, size_t count) {
  if (operands.is_bf16) return HWY_DYNAMIC_DISPATCH(affine_backward_bf16)(norm, operands, count);
  HWY_DYNAMIC_DISPATCH(affine_backward_float)(norm, operands, count);
}

void sum_moments(const float* x, size_t count, size_t period, const float* centre, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(sum_moments_float)(x, count, period, centre, sums, squares);
}

void sum_moments(const Bf16* x, size_t count, size_t period, const float* centre, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(sum_moments_bf16)(x, count, period, centre, sums, squares);
}

void normalise(const NormForward& norm, const float* x, const float* residual, size_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(normalise_float)(norm, x, residual, count, y);
}

void normalise(const NormForward& norm, const Bf16* x, const Bf16* residual, size_t count, Bf16* y) {
  HWY_DYNAMIC_DISPATCH(normalise_bf16)(norm, x, residual, count, y);
}

void sum_gradients(const NormForward& norm, const float* x, const float* y, const float* grad_y, size_t count,
                   float* passed, float* sums, float* products) {
  HWY_DYNAMIC_DISPATCH(sum_gradients_float)(norm, x, y, grad_y, count, passed, sums, products);
}

void sum_gradients(const NormForward& norm, const Bf16* x, const Bf16* y, const Bf16* grad_y, size_t count,
                   Bf16* passed, float* sums, float* products) {
  HWY_DYNAMIC_DISPATCH(sum_gradients_bf16)(norm, x, y, grad_y, count, passed, sums, products);
}

void input_gradient(const NormForward& norm, const float* x, const float* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, float* grad_x) {
  HWY_DYNAMIC_DISPATCH(input_gradient_float)(norm, x, grad, has_passed, count, slope, offset, grad_x);
}

void input_gradient(const NormForward& norm, const Bf16* x, const Bf16* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, Bf16* grad_x) {
  HWY_DYNAMIC_DISPATCH(input_gradient_bf16)(norm, x, grad, has_passed, count, slope, offset, grad_x);
}

}  // namespace lockstep::simd
#endif
