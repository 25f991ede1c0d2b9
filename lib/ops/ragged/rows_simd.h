#pragma once

// Passes over rows of features on one thread, for row_norm, row_program, edge_products and segments. Every width is a
// multiple of 16, except that the norms take any.

#include <cstdint>

#include "lib/ops/bf16/numbers.h"

namespace lockstep::simd {

struct NormExtent {
  int64_t count;
  int64_t each;  ///< The number of values that are normalised together, a multiple of `channels`.
  int64_t channels;
  /// The number of floats behind each row, and behind each half of the sums, that are left as they are. If it is above
  /// 0, `each` must equal `channels`.
  int64_t padding = 0;
};

struct NormOperands {
  const float* input;
  const float* weight;
  float* moments;  ///< [count, 2]: the mean and the inverse standard deviation. The forward pass writes them.
  float epsilon = 1e-5F;
};

struct NormGradients {
  const float* output;  ///< Null without a ReLU.
  const float* of_output;
  float* of_input;
  float* of_residual;  ///< May be null.
  float* sums;         ///< [2, channels]: accumulators for the gradients of weight and bias.
};

/// `residual` may be null.
void normalise_rows(const NormExtent& extent, const NormOperands& in, const float* bias, const float* residual,
                    bool relu, float* output);
void normalise_rows_backward(const NormExtent& extent, const NormOperands& in, const NormGradients& gradients);

/// For each of `count` rows that has sources, appends their sum to `sums` and the row's index to `kept`. The sources of
/// row i are the rows sources[starts[i] .. starts[i + 1]) of `values`. Returns the number of rows appended. If `kept`
/// is null, rows without sources are appended too, as zeros.
int64_t sum_sources(const int32_t* starts, int64_t count, const int32_t* sources, const float* values, int64_t width,
                    Bf16* sums, int32_t* kept);
int64_t sum_sources(const int32_t* starts, int64_t count, const int32_t* sources, const float* values, int64_t width,
                    float* sums, int32_t* kept);

/// out[rows[i]] += values[i]
void add_to_rows(const float* values, const int32_t* rows, int64_t count, int64_t width, float* out);

/// Adds `count` rows to the one row `sums`.
void add_rows(const float* values, int64_t count, int64_t width, float* sums);

/// out = base + relu(values), for `count` floats.
void add_rectified(const float* base, const float* values, int64_t count, float* out);
/// The backward pass of add_rectified() for `values`: passed = gradient where values > 0, and otherwise 0.
void pass_where_positive(const float* values, const float* gradient, int64_t count, float* passed);

/// Replaces the first `count` values of each of `count` rows by softmax(scale * values). The rest of each row is
/// zeroed.
void softmax_square(float* values, int64_t count, int64_t stride, float scale);
/// The backward pass of softmax_square(), in place: turns the gradient of its result into the gradient of its input.
void softmax_square_backward(const float* softmax, float* gradient, int64_t count, int64_t stride, float scale);

/// For each column, writes the maximum over `count` rows to `largest`, and the first row that has it to `where`.
void max_of_rows(const float* values, int64_t count, int64_t width, float* largest, int32_t* where);

}  // namespace lockstep::simd
