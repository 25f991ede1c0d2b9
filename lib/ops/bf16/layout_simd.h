#pragma once

// Moves rows between tensors and the operands of a PairProduct, and converts them on the way.

#include "lib/ops/bf16/numbers.h"

namespace lockstep::simd {

void convert(const float* from, int64_t count, Bf16* to);
void convert(const Bf16* from, int64_t count, float* to);

/// Rows of float32 or bfloat16 values, each of which may lie anywhere.
struct ListedRows {
  void* const* rows;
  int64_t count;
  int64_t columns;
  bool are_bf16;
};

/// Copies row i to `to + i * stride`, followed by zeros up to `padded_columns`.
void gather_rows(const ListedRows& from, Bf16* to, int64_t stride, int64_t padded_columns);

/// Pairs row i with row i + gap, for each i below `from.count`. The pair of column j goes to
/// `to[i * stride + j / 16 * group_stride + j % 16]`.
void pair_rows(const ListedRows& from, int64_t gap, Pair* to, int64_t stride, int64_t group_stride);

/// Pairs the same rows, but the pair of column j goes to `to[j * stride + i]`. `from.count` is a multiple of 16, and
/// columns of zeros are added up to a multiple of 16.
void pair_and_transpose_rows(const ListedRows& from, int64_t gap, Pair* to, int64_t stride);

/// What happens to sums on their way out: `shifts` are added, and then negative values are multiplied by `slope`.
struct Finish {
  void* const* shifts = nullptr;  ///< A row of floats for each row of sums, or null.
  float slope = 1;
};

/// Finishes row i of `sums` and writes it to row i of `to`, from `first_column` on. Null rows are left out.
void scatter_rows(const float* sums, int64_t stride, const Finish& finish, const ListedRows& to, int64_t first_column);

/// Matrices of floats that are `matrix_stride` apart.
struct Addends {
  const float* values;
  int64_t matrices;
  int64_t matrix_stride;
  int64_t row_stride;
};

/// Adds the matrices in order, and writes `rows` rows of `columns` to `to`.
void sum_matrices(const Addends& from, int64_t rows, int64_t columns, float* to, int64_t stride);

}  // namespace lockstep::simd
