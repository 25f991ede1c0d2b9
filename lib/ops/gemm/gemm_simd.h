#pragma once

// A general matrix product on one thread. The operands of a training step are long and thin, and come from memory once,
// so it packs only a block of b, which stays in the second-level cache while the rows of a stream by. BLAS libraries
// are tuned for square matrices, and MKL takes narrower vectors on AMD's processors.

#include <cstddef>

namespace lockstep::simd {

/// One of its strides is 1.
struct Operand {
  const float* values;
  size_t row_stride;
  size_t column_stride;

  Operand from(size_t row, size_t column) const {
    return {values + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

/// c [rows, columns] = a [rows, depth] * b [depth, columns], of any sizes above 0. Each element's terms are added in an
/// order that follows from `depth` and the layout of a alone.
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
/// The same where `columns` and `to_stride` are multiples of 16. The rest of each row of `to` becomes zero.
void transpose_padded(const float* from, size_t from_stride, size_t rows, size_t columns, float* to, size_t to_stride);

}  // namespace lockstep::simd
