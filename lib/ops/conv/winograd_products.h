#pragma once

// The part of Winograd convolution that differs between float32 and bfloat16: the transformed filters, and the matrix
// multiplications at each point. Transformed tiles are float32 in both.

#include <ATen/core/Tensor.h>

#include "lib/ops/conv/winograd_simd.h"

namespace lockstep::ops::winograd {

constexpr int64_t kTaps = 9;
constexpr int64_t kChannelMultiple = 16;

/// A matrix for each of the 36 points.
class Planes {
 public:
  Planes(int64_t rows, int64_t columns);
  /// `memory` is that of other planes of the same size.
  Planes(at::Tensor memory, int64_t columns);

  const at::Tensor& memory() const { return memory_; }
  size_t columns() const { return columns_; }
  size_t stride() const { return stride_; }
  float* at(int64_t point, size_t row = 0) const { return values_ + point * stride_ + row * columns_; }

 private:
  at::Tensor memory_;
  size_t columns_;
  size_t stride_;
  float* values_;
};

/// How tiles become the rows of planes. A tile's slices are consecutive rows, so that a filter of three layers reads
/// three of them as one row of its matrix, without a copy. Rows of zeros between the tiles, and around them all, are
/// the padding in depth.
struct Rows {
  size_t gap() const { return layers / 2; }
  size_t each() const { return depth + gap(); }
  size_t all() const { return tiles * each() + gap(); }
  /// The rows from the first slice to the last.
  size_t inner() const { return all() - 2 * gap(); }

  size_t tiles;
  size_t depth;
  size_t layers;  ///< The depth of the filter.
};

/// The weights of one pass, as [inputs, layers * 9, outputs]. Both channel counts are multiples of 16.
struct Filters {
  at::Tensor values;
  bool are_mirrored;
};

/// The part of the work that one call does.
struct Part {
  int64_t point;
  size_t first_column;
  size_t columns;
};

class Products {
 public:
  virtual ~Products() = default;
  /// Transforms the filters, on all threads.
  virtual Planes transform(const Filters& filters) const = 0;
  /// to = from * filters
  virtual void convolve(const Rows& rows, const Part& part, const Planes& from, const Planes& filters,
                        const Planes& to) const = 0;
  /// Writes transpose(left) * right to `sums`, or adds it. `left` is read like `from` above, and `right` like `to`.
  virtual void correlate(const Rows& rows, const Part& part, const Planes& left, const Planes& right,
                         const Planes& sums, bool adds) const = 0;
};

const Products& float_products();
/// Rounded to bfloat16, transformed tiles would err two to six times as much as a direct convolution. These products
/// are as fast, and err about as much as the direct one.
const Products& int16_products();

}  // namespace lockstep::ops::winograd
