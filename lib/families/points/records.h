#pragma once

// How pairs of clouds are stored: "input", float32 [points, 3], which holds one or more views one after the other;
// "view_ends", int64 [views]; "target", float32 [points, 3]; and "category", "dropped" and "name".

#include <ATen/core/Tensor.h>

#include "lib/data/importer.h"
#include "lib/formats/geometry.h"

namespace lockstep::points {

constexpr const char* kFamilyName = "points";

/// A cloud whose centre is farther from the origin along an axis is moved when it is packed.
constexpr double kFarthestCentre = 1e5;

struct Pair {
  std::vector<Geometry> views;
  Geometry target;
};

/// The position and size of a cloud.
struct Frame {
  Point centre{};     ///< The mean of its points.
  double radius = 1;  ///< The distance from the centre to the farthest point.

  static Frame of(std::span<const Point> points);
  /// The average frame of a split's inputs.
  static Frame of(const Description& description);

  /// Maps a point from this frame to `other`, by moving and scaling it.
  Point carry(const Point& point, const Frame& other) const;
  void carry(std::span<Point> points, const Frame& other) const;
};

Description describe(const std::vector<std::string>& categories);
Record make_record(const Pair& pair, int64_t category, const std::string& name);

/// The survey that computes the attributes "input_points", "target_points", "input_centre" and "input_radius", which
/// are means, and "dropped_points".
const Survey& cloud_survey();

/// Each of these two reads one cloud as float32 [N, 3].
at::Tensor read_view(const StoredSample& stored, int64_t view);
at::Tensor read_target(const StoredSample& stored);

}  // namespace lockstep::points
