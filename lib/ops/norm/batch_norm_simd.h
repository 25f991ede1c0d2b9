#pragma once

// The passes of batch norm over `count` values with channels innermost. Per-channel arrays are repeated to the length
// `period`, so that a few channels fill whole vectors as well as many do. The arithmetic is float32 for
// values of either type.

#include <cstddef>

#include "lib/ops/bf16/numbers.h"

namespace lockstep::simd {

/// y = (x - mean) * scale + bias + residual, multiplied by `slope` where it is not positive.
struct NormForward {
  size_t period;
  const float* mean;
  const float* scale;
  const float* bias;
  float slope;  ///< 0 for ReLU, and 1 for no activation.
};

/// Adds x - centre to `sums` and its square to `squares`.
void sum_moments(const float* x, size_t count, size_t period, const float* centre, float* sums, float* squares);
void sum_moments(const Bf16* x, size_t count, size_t period, const float* centre, float* sums, float* squares);

/// Computes y from x. `residual` may be null.
void normalise(const NormForward& norm, const float* x, const float* residual, size_t count, float* y);
void normalise(const NormForward& norm, const Bf16* x, const Bf16* residual, size_t count, Bf16* y);

/// With g the gradient before the activation, adds g to `sums` and g * (x - mean) to `products`. If there was a
/// residual, pass the output `y`, and g is written to `passed`. Otherwise both are null, and y is recomputed from x.
void sum_gradients(const NormForward& norm, const float* x, const float* y, const float* grad_y, size_t count,
                   float* passed, float* sums, float* products);
void sum_gradients(const NormForward& norm, const Bf16* x, const Bf16* y, const Bf16* grad_y, size_t count,
                   Bf16* passed, float* sums, float* products);

/// grad_x = g * scale + (x - mean) * slope + offset. `grad` is g if `has_passed`, and else the output's gradient.
void input_gradient(const NormForward& norm, const float* x, const float* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, float* grad_x);
void input_gradient(const NormForward& norm, const Bf16* x, const Bf16* grad, bool has_passed, size_t count,
                    const float* slope, const float* offset, Bf16* grad_x);

}  // namespace lockstep::simd
