#pragma once

// Multiplies small matrices in 16-bit integers, on one thread. Each row of a and each column of b is divided by a scale
// that leaves it an L2 norm of just under 2^15. No sum of their products can then overflow 32 bits, and the rounding is
// several times finer than that of bfloat16. A NaN or an infinity makes the scale, and so the results, not finite.
//
// Two terms of a sum share one 32-bit word. Words are stored as floats, of which only the bits matter.

#include "lib/ops/gemm/matmul_simd.h"

namespace lockstep::simd {

/// A row-major matrix. `columns` is a multiple of 16.
struct FloatMatrix {
  const float* values;
  size_t rows;
  size_t columns;
  size_t stride;
};

/// Writes the sum of the squares in each row.
void sum_row_squares(const FloatMatrix& matrix, float* squares);

/// Turns sums of squares into the scales, and into their inverses, by which values are multiplied before rounding.
void choose_scales(const float* squares, size_t count, float* scales, float* factors);

/// Multiplies each row by its factor, and rounds it to `columns / 2` words. Word j holds the columns j and
/// j + columns / 2.
void round_rows(const FloatMatrix& matrix, const float* factors, float* words);

/// Writes the scale of each column, and `pairs` rows of `columns` words. Row i of the words holds the rows i and
/// i + gap, or zeros for rows beyond the matrix.
void round_columns(const FloatMatrix& matrix, size_t gap, size_t pairs, float* words, float* scales);

/// Multiplies matrices of words, and then each sum by the scales of its row and its column. `has_instruction` says
/// whether to use AVX512-VNNI, which changes only the speed.
void multiply_words(const Product& words, const float* row_scales, const float* column_scales, bool has_instruction);

}  // namespace lockstep::simd
