#pragma once

// Joins the logits of an image's overlapping tiles, one row of tiles at a time.

#include <ATen/core/Tensor.h>

#include <functional>

#include "lib/imaging/tiling.h"

namespace lockstep::segmentation {

class TileJoiner {
 public:
  /// Pixels whose logits are final.
  struct Block {
    at::Tensor logits;  ///< [classes, height, width]
    int top = 0;
    int left = 0;

    /// The block's part of an image whose first two axes are [H, W] and whose first row is `first_row`.
    at::Tensor part_of(const at::Tensor& image, int first_row = 0) const;
  };

  /// With `blends`, tiles are weighted by Gaussians; otherwise each pixel comes from the nearest tile.
  TileJoiner(std::vector<Window> rows, std::vector<Window> columns, bool blends);

  const std::vector<Window>& rows() const { return rows_; }
  /// The first and the end of the rows of pixels that add_row(row) finishes. They lie within that row of tiles.
  std::pair<int, int> finished_by(size_t row) const { return finished(rows_, row); }

  /// Call it for each row of tiles in order. `logits_of` returns [classes, height, width] for the whole tile in that
  /// column. It reports its progress as long work.
  void add_row(size_t row, const std::function<at::Tensor(const Window& across)>& logits_of,
               const std::function<void(const Block&)>& take);

 private:
  std::pair<int, int> finished(const std::vector<Window>& windows, size_t number) const;
  at::Tensor blend(const at::Tensor& logits, size_t row, size_t column);

  std::vector<Window> rows_;
  std::vector<Window> columns_;
  bool blends_;
  std::vector<at::Tensor> row_weights_;  // For each window. At each pixel they add up to 1.
  std::vector<at::Tensor> column_weights_;
  at::Tensor from_left_;   // The weighted logits of earlier tiles in this row, where they overlap the next tile.
  at::Tensor from_above_;  // The same for earlier rows, across the whole image.
};

}  // namespace lockstep::segmentation
