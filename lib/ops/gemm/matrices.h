#pragma once

#include <ATen/core/Tensor.h>

#include "lib/ops/gemm/gemm_simd.h"

namespace lockstep::ops {

/// The last two axes of a float32 tensor as matrices, numbered in the C order of the other axes.
class Matrices {
 public:
  /// Copies the tensor if neither its rows nor its columns are contiguous.
  explicit Matrices(const at::Tensor& values)
      : values_(values.stride(-1) == 1 || values.stride(-2) == 1 ? values : values.contiguous()),
        first_(values_.data_ptr<float>()),
        sizes_(values_.sizes()),
        strides_(values_.strides()) {}

  int64_t count() const { return c10::multiply_integers(sizes_.slice(0, sizes_.size() - 2)); }
  size_t rows() const { return sizes_.end()[-2]; }
  size_t columns() const { return sizes_.back(); }
  size_t row_stride() const { return strides_.end()[-2]; }

  float* row(int64_t matrix, size_t number = 0) const {
    float* place = first_ + number * row_stride();
    for (size_t axis = sizes_.size() - 2; axis-- > 0; matrix /= sizes_[axis])
      place += matrix % sizes_[axis] * strides_[axis];
    return place;
  }

  /// The matrix from one of its rows on.
  simd::Operand operand(int64_t matrix, size_t first_row = 0) const {
    return {row(matrix, first_row), row_stride(), static_cast<size_t>(strides_.back())};
  }

 private:
  at::Tensor values_;
  float* first_;
  at::IntArrayRef sizes_;
  at::IntArrayRef strides_;
};

inline simd::Operand transposed(const simd::Operand& matrix) {
  return {matrix.values, matrix.column_stride, matrix.row_stride};
}

}  // namespace lockstep::ops
