#pragma once

// The transforms of Winograd's F(4x4, 3x3) (Lavin and Gray, arXiv 1509.09308), vectorised over channels, whose
// count is a multiple of 16. A tile or filter has 36 points; in transformed form they lie `plane` floats apart.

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
};

/// `count` tiles from `first` on, as [36 planes][count][rows_each][channels]. A tile's first rows are its slices.
struct TileRun {
  int64_t first;
  int64_t count;
  size_t rows_each;
  float* points;
  size_t plane;
  size_t padding = 1;  ///< The padding of the convolution that reads these images. Its output size sets the tiles.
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
/// The transpose of transform_filters(): from the gradient of the points to the gradient of the taps.
void transform_filter_gradients(const FilterRun& filters);

}  // namespace lockstep::simd
