#pragma once

// The passes over one row of attention scores.

#include <cstddef>

namespace lockstep::simd {

/// Replaces the scores by softmax(scores * scale + bias). `bias` may be null. If all terms are minus infinity, the
/// result is zeros.
void softmax_row(float* scores, size_t count, float scale, const float* bias);

/// Replaces the gradient of the softmax by that of its terms, times `scale`. Adds the gradient without that factor to
/// `of_bias`, unless that is null.
void softmax_row_backward(const float* softmax, float* gradient, size_t count, float scale, float* of_bias);

}  // namespace lockstep::simd
