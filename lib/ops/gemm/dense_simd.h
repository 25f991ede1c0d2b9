#pragma once

// The passes that go with a matrix product in dense.h.

#include <cstdint>

namespace lockstep::simd {

struct Rows {
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

/// In place: adds `shift` to each row, and multiplies what is then below zero by `slope`.
void shift_and_activate(const Rows& extent, const float* shift, float slope, float* values);

/// Writes the gradient from before the activation that gave `output` to `passed`, and adds its rows to `sums`. Without
/// an `output` it only adds those of `grad`.
void pass_gradient(const Rows& extent, const float* output, float slope, const float* grad, float* passed, float* sums);

/// `totals` has no room between its rows.
void add_to_doubles(const Rows& extent, const float* values, double* totals);

}  // namespace lockstep::simd
