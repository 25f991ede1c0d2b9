#pragma once

// Filtering and resampling volumes, [z, y, x] in C order, on the calling thread.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace lockstep {

using Extent = std::array<int64_t, 3>;
using Spacing = std::array<double, 3>;

inline int64_t count_voxels(const Extent& size) { return size[0] * size[1] * size[2]; }

template <class Value>
struct Voxels {
  Value* values;
  Extent size;
};

/// A linear filter along one axis, as a banded matrix: output i is the weighted sum of `taps` inputs from starts[i] on.
struct AxisFilter {
  /// Nearest-neighbour resizing. Output i reads the input at (i + 0.5) * from / to - 0.5, and edge values are repeated.
  static AxisFilter nearest(int64_t from, int64_t to);
  /// Resizing at the same positions as nearest(), with cubic B-spline interpolation.
  static AxisFilter cubic(int64_t from, int64_t to);
  /// A Gaussian blur, truncated at 4 sigma, with the edges reflected.
  static AxisFilter gaussian(int64_t size, double sigma);
  /// The prefilter that converts values to the coefficients of their cubic B-spline.
  static AxisFilter spline_coefficients(int64_t size);
  /// The radius of spline_coefficients(). Beyond it the weights are below 1e-6.
  static constexpr int64_t kSplineReach = 10;

  int64_t from = 0;
  int64_t taps = 0;
  std::vector<int64_t> starts;
  std::vector<float> weights;
};

/// Applies one filter along each axis. `out` may be the same as `in`.
void filter_volume(const float* in, const std::array<AxisFilter, 3>& filters, float* out);

/// Output voxel (i, j, k) reads the input at origin + i * steps[0] + j * steps[1] + k * steps[2].
struct VoxelGrid {
  std::array<double, 3> origin;
  std::array<std::array<double, 3>, 3> steps;
};

/// Evaluates a cubic B-spline on `grid`. Each side of `coefficients` must be at least 4. Coordinates are clamped to at
/// least one voxel inside the edges.
void warp_spline(const Voxels<const float>& coefficients, const VoxelGrid& grid, const Voxels<float>& out);

/// Resamples labels on `grid`. A voxel gets the highest label whose linearly interpolated mask reaches 0.5 there, and
/// otherwise 0. Edge values are repeated.
void warp_labels(const Voxels<const int8_t>& in, const VoxelGrid& grid, const Voxels<int8_t>& out);
/// Resizes labels by the rule of warp_labels(), at the coordinates of AxisFilter::nearest(). Along `coarse_axis` it
/// takes the nearest slice instead of interpolating.
void resize_labels(const Voxels<const int8_t>& in, std::optional<int> coarse_axis, const Voxels<int8_t>& out);

}  // namespace lockstep
