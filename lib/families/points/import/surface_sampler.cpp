#include "lib/families/points/import/surface_sampler.h"

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"

namespace lockstep::points {
namespace {

struct Triangle {
  Triangle(const Geometry& mesh, size_t index) : corner(mesh.points[mesh.triangles[index][0]]) {
    for (size_t axis = 0; axis < 3; ++axis) {
      u[axis] = mesh.points[mesh.triangles[index][1]][axis] - corner[axis];
      v[axis] = mesh.points[mesh.triangles[index][2]][axis] - corner[axis];
    }
  }

  double area() const {
    return std::hypot(u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]) / 2;
  }

  Point draw(Random& random) const {
    double a = random.uniform();
    double b = random.uniform();
    if (a + b > 1) {  // The other half of the parallelogram folds back.
      a = 1 - a;
      b = 1 - b;
    }
    return {corner[0] + a * u[0] + b * v[0], corner[1] + a * u[1] + b * v[1], corner[2] + a * u[2] + b * v[2]};
  }

  Point corner;
  Point u{};
  Point v{};
};

}  // namespace

Pair sample_surface(const Geometry& mesh, int64_t input_points, int64_t target_points, Key key) {
  std::vector<double> area_up_to(mesh.triangles.size());
  double area = 0;
  for (size_t i = 0; i < area_up_to.size(); ++i) area_up_to[i] = area += Triangle(mesh, i).area();
  if (area <= 0) bad_input("the mesh has no faces with an area; for point clouds, use `trainer pack points`");

  Random random(key);
  const auto draw = [&](int64_t count) {
    Geometry cloud;
    while (std::ssize(cloud.points) < count) {
      const auto face = std::upper_bound(area_up_to.begin(), area_up_to.end() - 1, random.uniform() * area);
      cloud.points.push_back(Triangle(mesh, face - area_up_to.begin()).draw(random));
    }
    return cloud;
  };
  Pair pair{{draw(input_points)}, draw(target_points)};
  pair.target.dropped = mesh.dropped;
  normalise(pair);
  return pair;
}

void normalise(Pair& pair) {
  const Frame frame = Frame::of(pair.target.points);
  frame.carry(pair.target.points, {});
  for (Geometry& view : pair.views) frame.carry(view.points, {});
}

}  // namespace lockstep::points
