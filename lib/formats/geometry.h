#pragma once

// Point clouds and meshes, by their files' extensions. Thread-safe. A fault of a file is an InputError that names it.

#include <array>
#include <vector>

#include "lib/core/files.h"

namespace lockstep {

/// In float64, since a survey's coordinates have more digits than float32.
using Point = std::array<double, 3>;

struct Geometry {
  std::vector<Point> points;
  std::vector<std::array<int64_t, 3>> triangles;  ///< A polygon is cut into a fan.
  int64_t dropped = 0;                            ///< Points that were not finite, and went with their triangles.
};

/// .xyz, .txt, .pcd, .ply or .npy
bool is_named_like_a_cloud(const Path& path);
/// .off, .obj or .ply
bool is_named_like_a_mesh(const Path& path);

/// Any of those. Colours, normals and all other fields are passed over.
Geometry read_geometry(const Path& path);

/// Drops the points that are not finite, and refuses a geometry that has no others.
Geometry keep_finite(Geometry geometry, const std::string& where);

/// Atomically, in any of the clouds' formats. Binary ones hold float32, or float64 if the cloud is so far from the
/// origin that it would lose detail.
void write_cloud(const Path& path, std::span<const Point> points);

}  // namespace lockstep
