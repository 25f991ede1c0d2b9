#pragma once

// Extends lib/formats/geometry.h with HDF5 files, and converts point clouds to and from tensors.

#include <ATen/core/Tensor.h>

#include "data_hdf5/user_file.h"
#include "lib/formats/geometry.h"

namespace lockstep {

bool is_named_like_hdf5(const Path& path);
inline bool is_cloud_file(const Path& path) { return is_named_like_a_cloud(path) || is_named_like_hdf5(path); }

/// Reads a point cloud in any supported format. An HDF5 file must have its points in the data set "data".
Geometry read_cloud(const Path& path);

/// Makes a cloud from rows that begin with x, y and z. Points that are not finite are dropped.
Geometry cloud_of_rows(const std::vector<double>& values, int64_t columns, const std::string& where);

/// Converts points to a float64 [N, 3] tensor on the CPU, and back.
at::Tensor as_tensor(std::span<const Point> points);
std::vector<Point> as_points(const at::Tensor& cloud);

}  // namespace lockstep
