#pragma once

// The searches of point_search.h in one cloud, on one thread. `places` holds the x, y and z coordinates of each point.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace lockstep::simd {

/// A cloud sorted into the leaves of a k-d tree. Only one inner level of the tree is kept, the branches, because
/// measuring the distance to 16 boxes with SIMD is quicker than descending to them.
struct PointLeaves {
  static constexpr size_t kPoints = 32;
  static constexpr size_t kBoxes = 16;

  /// Bounding boxes, indexed by axis and box. Unused boxes lie at infinity.
  struct Boxes {
    std::array<std::array<float, kBoxes>, 3> low;
    std::array<std::array<float, kBoxes>, 3> high;
  };

  /// The points of one leaf. Unused slots lie at infinity.
  struct Leaf {
    std::array<std::array<float, kPoints>, 3> axes;
    std::array<uint32_t, kPoints> indices;
  };

  std::vector<Leaf> leaves;
  std::vector<Boxes> of_leaves;  ///< The boxes of the leaves, with one entry for each branch.
  std::vector<Boxes> of_branches;
};

PointLeaves sort_into_leaves(std::span<const float> places);

/// Writes `count` indices for each query. The search is exact: a leaf is skipped only if its box is too far away.
void find_neighbours(const PointLeaves& cloud, std::span<const float> queries, size_t count, int64_t* indices);

void pick_farthest(std::span<const float> places, float dead_zone, size_t count, int64_t* indices);

}  // namespace lockstep::simd
