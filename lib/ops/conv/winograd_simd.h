#pragma once

// The transforms of Winograd's F(4x4, 3x3) (Lavin and Gray, arXiv 1509.09308), vectorised over channels. A tile
// or filter has 36 points; in transformed form they lie `plane` floats apart. The channels of filters are a multiple of
// 16, and those of transformed tiles are padded to one.

#include <cstddef>
#include <cstdint>

namespace lockstep::simd {

constexpr int kWinogradTile = 4;
constexpr int kWinogradPoints = 36;

/// Volumes [N, depth, height, width, channels]; an image has depth 1. Tiles are numbered in C order, and each tile
/// extends through all slices.
struct TiledImages {
  float* values;
  int64_t depth;
  int64_t height;
  int64_t width;
  int64_t channels;
  bool are_bf16 = false;  ///< Whether `values` really points to bfloat16 numbers.
};

/// `count` tiles from `first` on, as [36 planes][count][rows_each][channels]. A tile's first rows are its slices.
struct TileRun {
  int64_t first;
  int64_t count;
  size_t rows_each;
  float* points;
  size_t plane;
  size_t padding = 1;  ///< The padding of the convolution that reads these images. Its output size sets the tiles.
  int64_t skipped_first = 0;  ///< The number of slices that are left out at the start of the first tile.
  int64_t skipped_last = 0;   ///< The number of slices that are left out at the end of the last tile.
};

/// Transforms the 6x6 input pixels of each tile, which are zero outside the image, to 36 points.
void transform_inputs(const TiledImages& images, const TileRun& tiles);
/// Transforms the points to each tile's output pixels.
void transform_outputs(const TiledImages& images, const TileRun& tiles);
/// The transpose of transform_outputs(): from the gradient of each tile's pixels to the gradient of its points.
void transform_output_gradients(const TiledImages& images, const TileRun& tiles);

/// `channels` filters whose nine taps lie `tap_stride` apart, which is negative for a mirrored filter.
struct FilterRun {
  float* taps;
  ptrdiff_t tap_stride;
  size_t channels;
  float* points;
  size_t plane;
};

void transform_filters(const FilterRun& filters);
/// Adds the squares of the transformed filters to the points.
void add_transformed_squares(const FilterRun& filters);
/// Transforms these filters and those `gap` floats later, and writes them as the words of int16_simd.h. `factors` is
/// [36, channels].
void transform_filters_to_words(const FilterRun& filters, ptrdiff_t gap, const float* factors);
/// The transpose of transform_filters(): from the gradient of the points to the gradient of the taps.
void transform_filter_gradients(const FilterRun& filters);

}  // namespace lockstep::simd
