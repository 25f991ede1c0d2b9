#pragma once

// Searches in batches of point clouds, [B, N, 3]. They return int64 indices on the clouds' device, valid even where
// coordinates are NaN. Of equal distances the lowest index wins. Distances are taken from differences, so a cloud may
// lie far from the origin, and no kernel stores a matrix of them.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// For each of `queries`, [B, M, 3], its `count` nearest `points`, the nearest first: [B, M, count].
at::Tensor nearest_neighbours(const at::Tensor& queries, const at::Tensor& points, int64_t count);
at::Tensor nearest_neighbours_reference(const at::Tensor& queries, const at::Tensor& points, int64_t count);

/// [B, count]: point 0, and then always the one farthest from those before. After the first, none is taken whose
/// squared length is at most `dead_zone`. If candidates run out, one is repeated.
at::Tensor farthest_points(const at::Tensor& points, int64_t count, double dead_zone = -1);
at::Tensor farthest_points_reference(const at::Tensor& points, int64_t count, double dead_zone = -1);

}  // namespace lockstep::ops
