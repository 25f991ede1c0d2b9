#include "lib/data/cloud_files.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {

bool is_named_like_hdf5(const Path& path) {
  const std::string extension = to_lower(path.extension().string());
  return extension == ".h5" || extension == ".hdf5";
}

Geometry read_cloud(const Path& path) {
  if (!is_named_like_hdf5(path)) return read_geometry(path);
  const UserHdf5File file(path);
  const Shape shape = file.shape("data");
  if (shape.size() != 2 || shape[1] < 3)
    bad_input("{}: 'data' has the shape {}; expected [points, 3]", path.string(), shape);
  return cloud_of_rows(file.read("data", 0, shape[0]), shape[1], path);
}

Geometry cloud_of_rows(const std::vector<double>& values, int64_t columns, const std::string& where) {
  Geometry cloud;
  for (size_t i = 0; i < values.size(); i += columns) cloud.points.push_back({values[i], values[i + 1], values[i + 2]});
  return keep_finite(std::move(cloud), where);
}

at::Tensor as_tensor(std::span<const Point> points) {
  at::Tensor cloud = at::empty({std::ssize(points), 3}, at::kDouble);
  std::ranges::copy(bytes_of(points), static_cast<uint8_t*>(cloud.data_ptr()));
  return cloud;
}

std::vector<Point> as_points(const at::Tensor& cloud) {
  std::vector<Point> points(cloud.size(0));
  at::from_blob(points.data(), {cloud.size(0), 3}, at::kDouble).copy_(cloud);
  return points;
}

}  // namespace lockstep
