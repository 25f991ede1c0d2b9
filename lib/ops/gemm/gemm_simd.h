#pragma once

// General matrix multiplication on one thread. The operands of a training step are long and thin, and are read from
// memory once, so this packs only a block of b, which stays in the L2 cache while the rows of a stream past. BLAS
// libraries are tuned for square matrices, and MKL uses narrower vectors on AMD processors.

#include <cstddef>

namespace lockstep::simd {

/// A strided matrix. One of its strides must be 1.
struct Operand {
  const float* values;
  size_t row_stride;
  size_t column_stride;

  Operand from(size_t row, size_t column) const {
    return {values + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

/// c [rows, columns] = a [rows, depth] * b [depth, columns], for any sizes above 0. The order in which each element's
/// terms are added depends only on `depth` and the layout of a.
struct Gemm {
  size_t rows;
  size_t depth;
  size_t columns;
  Operand a;
  Operand b;
  float* c;
  size_t c_stride;
  bool adds_to_c;
};

void gemm(const Gemm& product);

/// to[column * to_stride + row] = from[row * from_stride + column]
void transpose(const float* from, size_t from_stride, size_t rows, size_t columns, float* to, size_t to_stride);
/// Like transpose(), for `columns` and `to_stride` that are multiples of 16. The rest of each row of `to` is zeroed.
void transpose_padded(const float* from, size_t from_stride, size_t rows, size_t columns, float* to, size_t to_stride);

}  // namespace lockstep::simd
