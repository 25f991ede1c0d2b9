#pragma once

// The element-wise passes around the matrix multiplications of dense.h.

#include <cstdint>

#include "lib/ops/bf16/numbers.h"

namespace lockstep::simd {

struct Rows {
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

/// Adds `shift` to each row in place, then multiplies the negative values by `slope`.
void shift_and_activate(const Rows& extent, const float* shift, float slope, float* values);

/// Backpropagates `grad` through the activation that produced `output`, writes the result to `passed`, and adds its
/// rows to `sums`. If `output` is null, it only adds the rows of `grad` to `sums`.
void pass_gradient(const Rows& extent, const float* output, float slope, const float* grad, float* passed, float* sums);
void pass_bf16_gradient(const Rows& extent, const Bf16* output, float slope, const Bf16* grad, Bf16* passed,
                        float* sums);

/// Adds `values` to `totals`, whose rows are contiguous.
void add_to_doubles(const Rows& extent, const float* values, double* totals);

}  // namespace lockstep::simd
