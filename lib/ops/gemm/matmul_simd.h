#pragma once

// Small matrix multiplications on one thread, for data in the cache, where a BLAS call would spend most time packing.

#include <cstddef>

namespace lockstep::simd {

/// c [rows, columns] = a [rows, depth] * b [depth, columns]. `columns` is a multiple of 16.
struct Product {
  size_t rows;
  size_t depth;
  size_t columns;
  const float* a;
  size_t a_row_stride;
  size_t a_depth_stride;
  const float* b;
  size_t b_stride;
  float* c;
  size_t c_stride;
  bool adds_to_c;  ///< Accumulate into c instead of overwriting it. The rows of c may then overlap.
  /// The inner dimension may consist of several runs of `depth` each. They are consecutive in b, and `a_run_stride`
  /// apart in a.
  size_t runs = 1;
  size_t a_run_stride = 0;
};

void multiply(const Product& product);

void add_to(float* sums, const float* values, size_t count);

}  // namespace lockstep::simd
