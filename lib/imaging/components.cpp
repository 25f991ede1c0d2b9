#include "lib/imaging/components.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

/// Marks the component of `seed`, and returns its size.
int64_t fill(const Voxels<uint8_t>& labels, int64_t seed, std::vector<bool>& marked) {
  const auto [depth, height, width] = labels.size;
  int64_t size = 0;
  marked[seed] = true;
  for (std::vector<int64_t> front{seed}, next; !front.empty(); front = std::exchange(next, {})) {
    size += std::ssize(front);
    for (const int64_t voxel : front) {
      const Extent at{voxel / (height * width), voxel / width % height, voxel % width};
      for (int64_t z = std::max<int64_t>(at[0] - 1, 0); z < std::min(at[0] + 2, depth); ++z) {
        for (int64_t y = std::max<int64_t>(at[1] - 1, 0); y < std::min(at[1] + 2, height); ++y) {
          for (int64_t x = std::max<int64_t>(at[2] - 1, 0); x < std::min(at[2] + 2, width); ++x) {
            const int64_t neighbour = (z * height + y) * width + x;
            if (marked[neighbour] || labels.values[neighbour] != labels.values[seed]) continue;
            marked[neighbour] = true;
            next.push_back(neighbour);
          }
        }
      }
    }
  }
  return size;
}

}  // namespace

void keep_largest_components(const Voxels<uint8_t>& labels) {
  struct Component {
    int64_t size = 0;
    int64_t seed = 0;
  };
  const int64_t voxels = count_voxels(labels.size);
  std::vector<bool> marked(voxels);
  const auto is_unmarked_object = [&](int64_t voxel) {
    return labels.values[voxel] != 0 && labels.values[voxel] != UINT8_MAX && !marked[voxel];
  };
  std::array<Component, UINT8_MAX> largest{};
  for (int64_t voxel = 0; voxel < voxels; ++voxel) {
    if (!is_unmarked_object(voxel)) continue;
    Component& best = largest[labels.values[voxel]];
    if (const int64_t size = fill(labels, voxel, marked); size > best.size) best = {size, voxel};
  }
  marked.assign(voxels, false);
  for (const Component& component : largest) {
    if (component.size > 0) fill(labels, component.seed, marked);
  }
  for (int64_t voxel = 0; voxel < voxels; ++voxel) {
    if (is_unmarked_object(voxel)) labels.values[voxel] = 0;
  }
}

}  // namespace lockstep
