#pragma once

// How pairs of clouds are stored: "input", float32 [points, 3], which holds one or more views one after the other;
// "view_ends", int64 [views]; "target", float32 [points, 3]; and "category", "dropped" and "name".

#include <ATen/core/Tensor.h>

#include "lib/data/importer.h"
#include "lib/formats/geometry.h"

namespace lockstep::points {

constexpr const char* kFamilyName = "points";

struct Pair {
  std::vector<Geometry> views;
  Geometry target;
};

/// Where a cloud lies and how large it is.
struct Frame {
  Point centre{};     ///< The mean of its points.
  double radius = 1;  ///< To the farthest.

  static Frame of(std::span<const Point> points);
  /// That of a split's inputs on average.
  static Frame of(const Description& description);

  /// The point that lies in `other` as `point` lies in this.
  Point carry(const Point& point, const Frame& other) const;
  void carry(std::span<Point> points, const Frame& other) const;
};

Description describe(const std::vector<std::string>& categories);
Record make_record(const Pair& pair, int64_t category, const std::string& name);

/// Gives the attributes "input_points", "target_points", "input_centre" and "input_radius", which are means, and
/// "dropped_points".
const Survey& cloud_survey();

/// float32 [N, 3]
at::Tensor read_view(const StoredSample& stored, int64_t view);
at::Tensor read_target(const StoredSample& stored);

}  // namespace lockstep::points
