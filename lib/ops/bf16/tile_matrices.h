#pragma once

// Bfloat16 matrix multiplications on one thread, for kernels that pass a tile of rows through several steps while it is
// in the cache. Operands of either type are rounded to bfloat16, and sums are float32.

#include <ATen/core/Tensor.h>

#include <vector>

#include "lib/ops/bf16/pair_product.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops::bf16 {

/// A view of a row-major matrix.
struct Matrix {
  Matrix(const float* values, int64_t rows, int64_t columns) : Matrix(values, false, rows, columns) {}
  Matrix(const simd::Bf16* values, int64_t rows, int64_t columns) : Matrix(values, true, rows, columns) {}
  /// Some rows of a contiguous tensor [rows, columns].
  Matrix(const at::Tensor& values, int64_t first_row, int64_t rows);

  void* row(int64_t index) const { return data + index * columns * (is_bf16 ? 2 : 4); }

  char* data;
  bool is_bf16;
  int64_t rows;
  int64_t columns;

 private:
  Matrix(const void* values, bool is_bf16, int64_t rows, int64_t columns)
      : data(static_cast<char*>(const_cast<void*>(values))), is_bf16(is_bf16), rows(rows), columns(columns) {}
};

/// A linear map, packed once for many multiplications. Any thread may use it.
class PackedMatrix {
 public:
  /// `weight` is float32 [outputs, inputs], in any layout.
  explicit PackedMatrix(const at::Tensor& weight);

  /// output = activation(input * transpose(weight) + bias). `bias` may be null. `slope` is as in dense.h.
  void apply(const Matrix& input, const Matrix& output, const float* bias = nullptr, float slope = 1) const;
  /// sums += input * transpose(weight), for contiguous `sums`. The number of outputs must be a multiple of 16.
  void add_to(const Matrix& input, float* sums) const;

 private:
  void multiply_strip(const Matrix& input, int64_t row, int64_t rows, float* sums, bool adds) const;

  at::Tensor pairs_;
  int64_t columns_;  // The outputs, padded to whole groups.
  std::vector<simd::Step> steps_;
  std::vector<int64_t> groups_;
};

/// The left operand of add_transposed_product(), prepared once for several right operands. It keeps its memory when it
/// is assigned again.
class TransposedMatrix {
 public:
  void assign(const Matrix& left);
  /// `right` has as many rows as the left matrix.
  void add_product(const Matrix& right, float* sums) const;

 private:
  ThreadScratch scratch_;
  const simd::Pair* turned_ = nullptr;
  int64_t stride_ = 0;
  int64_t pairs_ = 0;
  int64_t rows_ = 0;
};

/// sums [left.columns, right.columns] += transpose(left) * right, for contiguous `sums`. `right.columns` must be a
/// multiple of 16, and `sums` needs room for a multiple of 16 rows.
void add_transposed_product(const Matrix& left, const Matrix& right, float* sums);

}  // namespace lockstep::ops::bf16
