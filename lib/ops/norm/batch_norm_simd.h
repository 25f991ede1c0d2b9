#pragma once

// The passes of batch norm over `count` values with channels innermost. Per-channel arrays are repeated to the length
// `period`, so that a few channels fill whole vectors as well as many do. The arithmetic is float32 for
// values of either type.

#include <cstddef>

#include "lib/ops/activation.h"
#include "lib/ops/bf16/numbers.h"

namespace lockstep::simd {

/// y = (x - mean) * scale + bias + residual, multiplied by `slope` where it is not positive.
struct NormForward {
  size_t period;
  const float* mean;
  const float* scale;
  const float* bias;
  float slope;  ///< 0 for ReLU, and 1 for no activation.
  /// An activation that is not sloped takes the place of `slope`. It cannot be differentiated with a residual.
  ops::Activation activation = ops::Activation::none;
};

/// Adds x - centre to `sums` and its square to `squares`.
void sum_moments(const float* x, size_t count, size_t period, const float* centre, float* sums, float* squares);
void sum_moments(const Bf16* x, size_t count, size_t period, const float* centre, float* sums, float* squares);

/// Computes y from x. `residual` may be null.
void normalise(const NormForward& norm, const float* x, const float* residual, size_t count, float* y);
void normalise(const NormForward& norm, const Bf16* x, const Bf16* residual, size_t count, Bf16* y);

/// With g the gradient before the activation, adds g to `sums` and g * (x - mean) to `products`, and writes g to
/// `passed` unless that is null. If there was a residual, pass the output `y`. If `y` is null, it is recomputed from x.
void sum_gradients(const NormForward& norm, const float* x, const float* y, const float* grad_y, size_t count,
                   float* passed, float* sums, float* products);
void sum_gradients(const NormForward& norm, const Bf16* x, const Bf16* y, const Bf16* grad_y, size_t count,
                   Bf16* passed, float* sums, float* products);

/// grad_x = g * scale + (x - mean) * slope + offset. `grad` is g if `has_passed`, and else the output's gradient.
void input_gradient(const NormForward& norm, const float* x, const float* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, float* grad_x);
void input_gradient(const NormForward& norm, const Bf16* x, const Bf16* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, Bf16* grad_x);

/// The operands of the backward pass of a NormForward whose mean is 0 and does not depend on x. The values have the
/// type that `is_bf16` says. All but `grad_y`, `sums` and `products` may be null.
struct AffineBackward {
  bool is_bf16;
  const void* x;  ///< If it is null, it counts as 0.
  const void* y;  ///< If it is null, it is recomputed from x.
  const void* grad_y;
  void* passed;     ///< Receives g, the gradient before the activation.
  void* grad_x;     ///< Receives g * scale.
  float* sums;      ///< g is added to it.
  float* products;  ///< g * x is added to it.
};

void affine_backward(const NormForward& norm, const AffineBackward& operands, size_t count);

}  // namespace lockstep::simd
