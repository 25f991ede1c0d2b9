#include "lib/families/volume/models/topology.h"

#include <algorithm>
#include <cmath>

#include "lib/core/bytes.h"

namespace lockstep::volume {

Topology::Topology(const Extent& wanted_patch, Spacing spacing) : stages{{{1, 1, 1}, {}}}, patch(wanted_patch) {
  Extent size = wanted_patch;
  Extent kernel{1, 1, 1};
  while (true) {
    double finest = INFINITY;
    for (size_t axis = 0; axis < 3; ++axis) {
      if (size[axis] >= 8) finest = std::min(finest, spacing[axis]);
    }
    std::vector<size_t> halved;
    for (size_t axis = 0; axis < 3; ++axis) {
      if (size[axis] >= 8 && spacing[axis] < 2 * finest) halved.push_back(axis);
    }
    if (halved.empty() || (halved.size() == 1 && size[halved[0]] < 12)) break;
    for (size_t axis = 0; axis < 3; ++axis) {
      if (spacing[axis] < 2 * std::ranges::min(spacing)) kernel[axis] = 3;
    }
    stages.back().kernel = kernel;
    stages.push_back({{1, 1, 1}, {}});
    for (const size_t axis : halved) {
      stages.back().stride[axis] = 2;
      size[axis] = divide_up(size[axis], 2);
      spacing[axis] *= 2;
    }
  }
  stages.back().kernel = {3, 3, 3};
  for (size_t axis = 0; axis < 3; ++axis) patch[axis] = round_up(patch[axis], reduction(stages.size() - 1)[axis]);
}

Extent Topology::reduction(size_t stage) const {
  Extent product{1, 1, 1};
  for (size_t i = 0; i <= stage; ++i) {
    for (size_t axis = 0; axis < 3; ++axis) product[axis] *= stages.at(i).stride[axis];
  }
  return product;
}

int64_t Topology::count_features(int64_t outputs) const {
  int64_t features = outputs * count_voxels(patch);
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const int64_t layers = stage + 1 < stages.size() ? 5 : 2;
    features += layers * Widths().at(stage) * count_voxels(patch) / count_voxels(reduction(stage));
  }
  return features;
}

Proposal propose_sizes(const std::array<double, 3>& shape, const Spacing& spacing, int64_t cases, int64_t outputs) {
  constexpr double kMostFeatures = 5.6e8;
  const double side = 256 * std::cbrt(spacing[0] * spacing[1] * spacing[2]);
  Extent patch{};
  for (size_t axis = 0; axis < 3; ++axis)
    patch[axis] = std::max<int64_t>(1, std::llrint(std::min(side / spacing[axis], shape[axis])));
  while (true) {
    const Topology topology(patch, spacing);
    patch = topology.patch;
    const auto features = static_cast<double>(topology.count_features(outputs));
    if (features <= kMostFeatures) {
      const double share_of_data =
          0.05 * static_cast<double>(cases) * shape[0] * shape[1] * shape[2] / static_cast<double>(count_voxels(patch));
      return {patch, std::max<int64_t>(2, std::llrint(std::min(2 * kMostFeatures / features, share_of_data)))};
    }
    const Extent multiple = topology.reduction(topology.stages.size() - 1);
    // Of equal sides the last, as nnU-Net has it.
    const int longest = std::ranges::max({2, 1, 0}, {}, [&](int axis) {
      return patch[axis] > multiple[axis] ? static_cast<double>(patch[axis]) / shape[axis] : 0;
    });
    patch[longest] -= multiple[longest];
  }
}

}  // namespace lockstep::volume
