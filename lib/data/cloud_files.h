#pragma once

// lib/formats/geometry.h with HDF5 files too, and as tensors.

#include <ATen/core/Tensor.h>

#include "data_hdf5/user_file.h"
#include "lib/formats/geometry.h"

namespace lockstep {

bool is_named_like_hdf5(const Path& path);
inline bool is_cloud_file(const Path& path) { return is_named_like_a_cloud(path) || is_named_like_hdf5(path); }

/// An HDF5 file has its points in the data set "data".
Geometry read_cloud(const Path& path);

/// Of rows that begin with x, y and z.
Geometry cloud_of_rows(const std::vector<double>& values, int64_t columns, const std::string& where);

/// float64 [N, 3] on the CPU, and back.
at::Tensor as_tensor(std::span<const Point> points);
std::vector<Point> as_points(const at::Tensor& cloud);

}  // namespace lockstep
