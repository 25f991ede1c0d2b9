#pragma once

// The bfloat16 kernels number the pixels of a batch of images consecutively, with a margin of zeros after each line,
// slice and image. A filter tap is then one constant offset from any pixel, so a convolution is a matrix multiplication
// whose rows are the grid's cells. AMX computes the rows of the margins too, and they are dropped.

#include <ATen/core/Tensor.h>

#include <array>

#include "lib/ops/bf16/layout_simd.h"

namespace lockstep::ops::bf16 {

/// One value for each of the axes image, depth, height and width.
using Axes = std::array<int64_t, 4>;

/// A strided view of float32 or bfloat16 pixels, whose channels are contiguous. Pixel (n, z, y, x) lies in the grid's
/// cell of the same coordinates. The view does not own its memory.
struct Pixels {
  /// `values` is [N, C, up to three spatial axes].
  static Pixels of_images(const at::Tensor& values);
  /// `values` is [rows, C], or [images, rows, C].
  static Pixels of_rows(const at::Tensor& values);

  /// Returns the pixels from `starts` on, in steps of `steps`. The result may be empty.
  Pixels every(const Axes& steps, const Axes& starts) const;
  bool is_empty() const { return std::ranges::count(sizes, 0) > 0; }
  int64_t pixel_bytes() const { return channels * (are_bf16 ? 2 : 4); }

  char* data = nullptr;
  bool are_bf16 = false;
  int64_t channels = 0;
  Axes sizes{};
  Axes byte_strides{};
};

class Grid {
 public:
  /// `extents` include the margins.
  explicit Grid(const Axes& extents) : extents_(extents) {}

  /// The difference between the numbers of two cells that are `shift` apart.
  int64_t offset_of(const Axes& shift) const;
  /// The number of cells in the largest unit that has at most `most` of them: an image, a slice, a line or a cell.
  int64_t period_within(int64_t most) const;
  /// The number of cells up to and including the view's last pixel.
  int64_t cells_through(const Pixels& pixels) const;

  /// Lists the pixel in each of `count` cells from `first` on, which may be negative. Cells without one get `absent`.
  void locate(const Pixels& pixels, int64_t first, int64_t count, void* absent, void** list) const;
  /// Returns the address of the pixel in `cell`, or of one close to it.
  const char* near(const Pixels& pixels, int64_t cell) const;

 private:
  Axes coordinates_of(int64_t cell) const;

  Axes extents_;
};

/// Lists pixels for the functions of layout_simd.h. Each result is valid until the next call.
class PixelList {
 public:
  /// Cells without a pixel get a row of zeros.
  simd::ListedRows to_read(const Grid& grid, const Pixels& pixels, int64_t first, int64_t count);
  /// Whether row `i` of the last list is a pixel.
  bool has_pixel(int64_t i) const { return rows_[i] != zeros_.data(); }

 private:
  std::vector<void*> rows_;
  std::vector<float> zeros_;
};

}  // namespace lockstep::ops::bf16
