#pragma once

// Reads and writes point clouds and meshes, in the format that the file's extension names. Thread-safe. An invalid file
// causes an InputError that names it.

#include <array>
#include <vector>

#include "lib/core/files.h"

namespace lockstep {

/// Coordinates are float64, because surveyed coordinates have more digits than float32 holds.
using Point = std::array<double, 3>;

struct Geometry {
  std::vector<Point> points;
  std::vector<std::array<int64_t, 3>> triangles;  ///< Polygons are split into triangle fans.
  int64_t dropped = 0;                            ///< Non-finite points that were removed with their triangles.
};

/// Whether the extension is .pcd, .ply, .npy, or that of a text cloud, such as .xyz, .pts, .csv or .txt.
bool is_named_like_a_cloud(const Path& path);
/// Whether the extension is .off, .obj or .ply.
bool is_named_like_a_mesh(const Path& path);

/// Reads a point cloud or a mesh in any of those formats. Colours, normals and all other fields are ignored.
Geometry read_geometry(const Path& path);

/// Drops the points that are not finite. Throws an InputError if no point is left.
Geometry keep_finite(Geometry geometry, const std::string& where);

/// Writes atomically, in any of the point cloud formats. Binary formats use float32, or float64 if the cloud is so far
/// from the origin that float32 would lose detail.
void write_cloud(const Path& path, std::span<const Point> points);

}  // namespace lockstep
