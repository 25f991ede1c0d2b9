#pragma once

// Searches in batches of point clouds, [B, N, 3]. They return int64 indices on the clouds' device, which are valid even
// if coordinates are NaN. Ties go to the lowest index. Distances are computed from coordinate differences, so a cloud
// may lie far from the origin, and no kernel stores a distance matrix.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// For each of `queries`, [B, M, 3], finds the `count` nearest `points`, nearest first. Returns [B, M, count].
at::Tensor nearest_neighbours(const at::Tensor& queries, const at::Tensor& points, int64_t count);
at::Tensor nearest_neighbours_reference(const at::Tensor& queries, const at::Tensor& points, int64_t count);

/// Farthest point sampling. Returns [B, count]: point 0, and then repeatedly the point farthest from those already
/// chosen. After the first, points whose squared distance from the origin is at most `dead_zone` are skipped. If
/// candidates run out, a point is repeated.
at::Tensor farthest_points(const at::Tensor& points, int64_t count, double dead_zone = -1);
at::Tensor farthest_points_reference(const at::Tensor& points, int64_t count, double dead_zone = -1);

}  // namespace lockstep::ops
