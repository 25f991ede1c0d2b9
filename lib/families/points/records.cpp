#include "lib/families/points/records.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/data/array_values.h"

namespace lockstep::points {
namespace {

enum FieldIndex { kInput, kViewEnds, kTarget, kCategory, kDropped };

Array join(std::span<const Geometry> clouds) {
  std::vector<float> values;
  for (const Geometry& cloud : clouds) {
    for (const Point& point : cloud.points) values.insert(values.end(), point.begin(), point.end());
  }
  return array_of(DType::float32, {std::ssize(values) / 3, 3}, values);
}

at::Tensor as_cloud(Array array, const StoredSample& stored) {
  if (array.type != DType::float32 || array.shape.size() != 2 || array.shape[0] < 1 || array.shape[1] != 3)
    bad_input("{}: a cloud must be float32 [points, 3], and not empty", stored.where());
  return at::from_blob(array.bytes.data(), array.shape, at::kFloat).clone();
}

}  // namespace

Frame Frame::of(std::span<const Point> points) {
  Frame frame{{}, 0};
  for (size_t axis = 0; axis < 3; ++axis) {
    double sum = 0;  // About the first point, so that equal ones have the radius 0 exactly.
    for (const Point& point : points) sum += point[axis] - points[0][axis];
    frame.centre[axis] = points[0][axis] + sum / static_cast<double>(points.size());
  }
  const auto& [x, y, z] = frame.centre;
  for (const Point& point : points)
    frame.radius = std::max(frame.radius, std::hypot(point[0] - x, point[1] - y, point[2] - z));
  return frame;
}

Frame Frame::of(const Description& description) {
  return {description.attributes.value("input_centre", Point{}), description.attributes.value("input_radius", 1.0)};
}

Point Frame::carry(const Point& point, const Frame& other) const {
  const double scale = radius > 0 ? other.radius / radius : 0;
  Point moved{};
  for (size_t axis = 0; axis < 3; ++axis) moved[axis] = other.centre[axis] + (point[axis] - centre[axis]) * scale;
  return moved;
}

void Frame::carry(std::span<Point> points, const Frame& other) const {
  for (Point& point : points) point = carry(point, other);
}

Description describe(const std::vector<std::string>& categories) {
  return {kFamilyName,
          {{"input", DType::float32, 2},
           {"view_ends", DType::int64, 1},
           {"target", DType::float32, 2},
           {"category", DType::int64, 0},
           {"dropped", DType::int64, 0},
           {"name", DType::uint8, 1}},
          {{"class_names", categories}}};
}

Record make_record(const Pair& pair, int64_t category, const std::string& name) {
  std::vector<int64_t> ends;
  int64_t dropped = pair.target.dropped;
  for (const Geometry& view : pair.views) {
    ends.push_back((ends.empty() ? 0 : ends.back()) + std::ssize(view.points));
    dropped += view.dropped;
  }
  return {join(pair.views),           array_of(DType::int64, {std::ssize(ends)}, ends),
          join({&pair.target, 1}),    Array::of_integer(category),
          Array::of_integer(dropped), Array::of_text(name)};
}

const Survey& cloud_survey() {
  enum Count {
    kSamples,
    kViews,
    kInputPoints,
    kTargetPoints,
    kDroppedPoints,
    kLogRadius,
    kCentre,
    kCounts = kCentre + 3
  };
  static constexpr double kUnit = 1e-6;  // A survey adds whole numbers.
  const auto count = [](const Record& record, std::span<int64_t> counts) {
    std::vector<Point> first_view;
    const auto places = values_of<std::array<float, 3>>(record[kInput]);
    for (const auto& [x, y, z] : std::span(places).first(values_of<int64_t>(record[kViewEnds]).at(0)))
      first_view.push_back({x, y, z});
    const Frame frame = Frame::of(first_view);
    counts[kSamples] = 1;
    counts[kViews] = record[kViewEnds].shape[0];
    counts[kInputPoints] = record[kInput].shape[0];
    counts[kTargetPoints] = record[kTarget].shape[0];
    counts[kDroppedPoints] = record[kDropped].integer();
    counts[kLogRadius] = std::llround(std::log(std::max(frame.radius, 1e-30)) / kUnit);
    for (size_t axis = 0; axis < 3; ++axis)
      counts[kCentre + axis] = std::llround(std::clamp(frame.centre[axis], -kFarthestCentre, kFarthestCentre) / kUnit);
  };
  const auto conclude = [](std::span<const int64_t> totals) -> Json {
    const auto mean = [&](int of, int over = kSamples) {
      return static_cast<double>(totals[of]) / static_cast<double>(totals[over]);
    };
    return {{"input_points", std::llround(mean(kInputPoints, kViews))},
            {"target_points", std::llround(mean(kTargetPoints))},
            {"input_centre", {mean(kCentre) * kUnit, mean(kCentre + 1) * kUnit, mean(kCentre + 2) * kUnit}},
            {"input_radius", std::exp(mean(kLogRadius) * kUnit)},
            {"dropped_points", totals[kDroppedPoints]}};
  };
  static const Survey survey{kCounts, count, conclude};
  return survey;
}

at::Tensor read_view(const StoredSample& stored, int64_t view) {
  const auto ends = values_of<int64_t>(stored.read("view_ends"));
  const int64_t begin = view > 0 ? ends.at(view - 1) : 0;
  return as_cloud(stored.read_box("input", {begin, 0}, {ends.at(view) - begin, 3}), stored);
}

at::Tensor read_target(const StoredSample& stored) { return as_cloud(stored.read("target"), stored); }

}  // namespace lockstep::points
