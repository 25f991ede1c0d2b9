#pragma once

// How a thread lays out its copy of the sources for a block of cells. The copy has a row for each cell, with all
// sources side by side. It covers the block and the cells that the taps reach from there, in one or more windows.

#include <span>

#include "lib/ops/bf16/correlation.h"
#include "lib/ops/bf16/pair_product.h"

namespace lockstep::ops::bf16 {

/// Which values of the copy a multiplication reads for one output, as chunks of consecutive values.
struct Chunks {
  std::vector<int64_t> offsets;  ///< Of each chunk, from the start of the row of the block's first cell.
  std::vector<int64_t> lengths;  ///< Of each chunk, without the values at its end that belong to no tap.
  std::vector<int64_t> of_taps;  ///< Where each tap's first channel is, if the chunks are put end to end.
};

class Windows {
 public:
  struct Window {
    int64_t first_cell;  ///< Counted from the block's first cell.
    int64_t margin;      ///< The number of rows beyond the block's length.
    int64_t first_row;
  };

  /// A multiplication reads `chunk` values at a time, and a block has at most `cells` cells.
  Windows(const Correlation& problem, const Grid& grid, int64_t chunk, int64_t cells);

  std::span<const Window> windows() const { return windows_; }
  int64_t row_stride() const { return row_stride_; }
  int64_t first_column(size_t source) const { return columns_[source]; }
  int64_t padded_channels(size_t source) const { return columns_[source + 1] - columns_[source]; }
  /// The number of values in the copy. The last chunk may reach into a tail behind the rows.
  int64_t size() const { return rows_ * row_stride_ + chunk_; }
  const Chunks& chunks(size_t output) const { return chunks_[output]; }

 private:
  void place_windows(std::vector<int64_t> offsets, int64_t cells);
  /// Returns the number of chunks of all outputs.
  int64_t place_sources(const Correlation& problem, const Grid& grid, int64_t channel_multiple);
  Chunks cover(const Correlation& problem, const Grid& grid, const Output& output) const;

  int64_t chunk_;
  std::vector<Window> windows_;
  int64_t rows_ = 0;
  std::vector<int64_t> columns_;
  int64_t row_stride_ = 0;
  std::vector<Chunks> chunks_;
};

/// Adds the memory of `views` in `count` cells from `first` on, unless much of that memory lies between the pixels.
void prefetch_cells(simd::Prefetch& prefetch, const Grid& grid, std::span<const Pixels> views, int64_t first,
                    int64_t count);

}  // namespace lockstep::ops::bf16
