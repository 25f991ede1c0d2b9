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

/// A banded matrix along one axis: output i is the inputs from starts[i] on, times its `taps` weights.
struct AxisFilter {
  /// Output i reads the input at (i + 0.5) * from / to - 0.5, and the edges repeat.
  static AxisFilter nearest(int64_t from, int64_t to);
  /// The same through the interpolating cubic B-spline.
  static AxisFilter cubic(int64_t from, int64_t to);
  /// Cut at 4 sigma, with the edges reflected.
  static AxisFilter gaussian(int64_t size, double sigma);
  /// From values to the coefficients of their cubic B-spline.
  static AxisFilter spline_coefficients(int64_t size);
  /// How far that reaches. Beyond it the weights are below 1e-6.
  static constexpr int64_t kSplineReach = 10;

  int64_t from = 0;
  int64_t taps = 0;
  std::vector<int64_t> starts;
  std::vector<float> weights;
};

/// One filter for each axis. `out` may be `in`.
void filter_volume(const float* in, const std::array<AxisFilter, 3>& filters, float* out);

/// Output voxel (i, j, k) reads the input at origin + i * steps[0] + j * steps[1] + k * steps[2].
struct VoxelGrid {
  std::array<double, 3> origin;
  std::array<std::array<double, 3>, 3> steps;
};

/// Evaluates a cubic B-spline, whose sides are at least 4. Places are kept a voxel and more from its edges.
void warp_spline(const Voxels<const float>& coefficients, const VoxelGrid& grid, const Voxels<float>& out);

/// A voxel gets the highest label whose mask, interpolated linearly, reaches 0.5 there, and else 0. The edges repeat.
void warp_labels(const Voxels<const int8_t>& in, const VoxelGrid& grid, const Voxels<int8_t>& out);
/// The same at the places of AxisFilter::nearest(), and along `coarse_axis` from the nearest slice.
void resize_labels(const Voxels<const int8_t>& in, std::optional<int> coarse_axis, const Voxels<int8_t>& out);

}  // namespace lockstep
