#include "lib/families/points/transforms.h"

#include <ATen/ATen.h>

#include <numeric>

#include "lib/families/points/models/encoder.h"
#include "lib/families/points/records.h"

namespace lockstep::points {
namespace {

/// Returns `count` shuffled points. A small cloud repeats its points, because padding at the origin would count as
/// surface.
at::Tensor resample(const at::Tensor& cloud, int64_t count, Random& random) {
  std::vector<int64_t> order(cloud.size(0));
  std::iota(order.begin(), order.end(), 0);
  const int64_t size = std::ssize(order);
  for (int64_t i = 0; i < std::min(count, size); ++i) std::swap(order[i], order[i + random.below(size - i)]);
  order.resize(count);
  for (int64_t i = size; i < count; ++i) order[i] = order[i - size];
  return cloud.index_select(0, at::from_blob(order.data(), {count}, at::kLong));
}

}  // namespace

void Transforms::declare(Schema& schema) {
  schema
      .add("data.input_points", input_points,
           "Number of points that each training input is subsampled to, or filled to by repeating points; unset means "
           "the mean number of points of the training inputs")
      .within(kFewestPoints, 1 << 20);
  schema
      .add("data.target_points", target_points,
           "Number of points that each training target is subsampled to, or filled to by repeating points; unset means "
           "the mean number of points of the training targets")
      .within(1, 1 << 24);
  schema.add("data.keep", keep, "Which points are kept when an input has more than data.input_points")
      .one_of({"random", "first"});
  schema.add("data.train.mirror", mirror, "Mirror each training pair along x and along z, each with probability 0.5");
  schema.add(
      "data.val.resample", resample_validation,
      "Also resample validation clouds to data.input_points and data.target_points; false keeps their stored sizes");
}

void Transforms::resolve(const Description& training_data) {
  const Json& stored = training_data.attributes;
  input_points = input_points.value_or(std::max(kFewestPoints, stored.value("input_points", int64_t{2048})));
  target_points = target_points.value_or(stored.value("target_points", int64_t{8192}));
}

Clouds Transforms::apply(const StoredSample& stored, const Draw& draw) const {
  Random random(draw.key);
  const bool trains = draw.purpose == Purpose::train;
  Clouds clouds{read_view(stored, trains ? random.below(std::max<int64_t>(1, stored.shape("view_ends").at(0))) : 0),
                read_target(stored)};
  if (!trains && !resample_validation) {
    if (clouds.input.size(0) < kFewestPoints) clouds.input = resample(clouds.input, kFewestPoints, random);
    return clouds;
  }
  const int64_t count = input_points.value();
  clouds.input = resample(keep == "first" ? clouds.input.slice(0, 0, count) : clouds.input, count, random);
  clouds.target = resample(clouds.target, target_points.value(), random);
  for (const int64_t axis : {0, 2}) {
    if (!trains || !mirror || !random.chance(0.5)) continue;
    clouds.input.select(1, axis).neg_();
    clouds.target.select(1, axis).neg_();
  }
  return clouds;
}

}  // namespace lockstep::points
