#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/geometry.h"
#include "lib/formats/npy_writer.h"

namespace lockstep {
namespace {

/// Whether float32 resolves a millionth of the cloud's extent.
bool fits_float32(std::span<const Point> points) {
  double farthest = 0;
  double extent = 0;
  for (const Point& point : points) {
    for (size_t axis = 0; axis < 3; ++axis) {
      farthest = std::max(farthest, std::abs(point[axis]));
      extent = std::max(extent, std::abs(point[axis] - points[0][axis]));
    }
  }
  return farthest <= 16 * extent;
}

/// Returns the file header, which is empty for the text formats.
std::string make_header(const std::string& extension, size_t points, size_t size) {
  if (extension == ".ply") {
    return fmt::format(
        "ply\nformat binary_little_endian 1.0\nelement vertex {0}\nproperty {1} x\nproperty {1} y\nproperty {1} z\n"
        "end_header\n",
        points, size == 4 ? "float" : "double");
  }
  if (extension == ".pcd") {
    return fmt::format(
        "VERSION 0.7\nFIELDS x y z\nSIZE {1} {1} {1}\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {0}\nHEIGHT 1\n"
        "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {0}\nDATA binary\n",
        points, size);
  }
  if (extension != ".npy") return "";
  return npy_header(size, std::array<int64_t, 2>{static_cast<int64_t>(points), 3});
}

template <class Real>
void write_as(const Path& path, std::span<const Point> points) {
  AtomicFile out(path);
  const std::string extension = to_lower(path.extension().string());
  std::string pending = make_header(extension, points.size(), sizeof(Real));
  const bool is_text = pending.empty();
  const char separator = extension == ".csv" ? ',' : (extension == ".tsv" ? '\t' : ' ');
  if (extension == ".pts") pending = fmt::format("{}\n", points.size());
  for (const auto& [x, y, z] : points) {
    const std::array<Real, 3> values{static_cast<Real>(x), static_cast<Real>(y), static_cast<Real>(z)};
    if (is_text) {
      fmt::format_to(std::back_inserter(pending), "{0}{3}{1}{3}{2}\n", values[0], values[1], values[2], separator);
    } else {
      pending.append(reinterpret_cast<const char*>(values.data()), sizeof(values));
    }
    if (pending.size() > 1 << 20) out.file().write(bytes_of(std::exchange(pending, {})));
  }
  out.file().write(bytes_of(pending));
  out.commit();
}

}  // namespace

void write_cloud(const Path& path, std::span<const Point> points) {
  if (!is_named_like_a_cloud(path))
    fail("{} does not have the extension of a point cloud, such as .xyz, .pcd, .ply or .npy", path.string());
  (fits_float32(points) ? write_as<float> : write_as<double>)(path, points);
}

}  // namespace lockstep
