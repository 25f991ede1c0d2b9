#include "lib/ops/chamfer.h"

#include <ATen/ATen.h>

#include "lib/ops/grouping.h"
#include "lib/ops/point_search.h"

namespace lockstep::ops {
namespace {

at::Tensor distances_to_nearest(const at::Tensor& from, const at::Tensor& to, Distance distance) {
  const at::Tensor offsets = group({to, nearest_neighbours(from, to, 1), -from}).squeeze(2);
  return distance == Distance::squared ? offsets.square().sum(2) : at::linalg_vector_norm(offsets, 2, 2);
}

}  // namespace

Chamfer::Chamfer(const at::Tensor& first, const at::Tensor& second, Distance distance)
    : from_first(distances_to_nearest(first, second, distance)),
      from_second(distances_to_nearest(second, first, distance)) {}

}  // namespace lockstep::ops
