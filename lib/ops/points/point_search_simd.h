#pragma once

// The searches of point_search.h in one cloud, on one thread. `places` holds x, y and z for each point.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace lockstep::simd {

/// A cloud in the leaves of a k-d tree. Of the rest of the tree only one level is kept, the branches: measuring 16
/// boxes with a vector is quicker than walking down to them.
struct PointLeaves {
  static constexpr size_t kPoints = 32;
  static constexpr size_t kBoxes = 16;

  /// By axis and box. Those that are not used lie at infinity.
  struct Boxes {
    std::array<std::array<float, kBoxes>, 3> low;
    std::array<std::array<float, kBoxes>, 3> high;
  };

  /// Places that are not used lie at infinity.
  struct Leaf {
    std::array<std::array<float, kPoints>, 3> axes;
    std::array<uint32_t, kPoints> indices;
  };

  std::vector<Leaf> leaves;
  std::vector<Boxes> of_leaves;  ///< One for each branch.
  std::vector<Boxes> of_branches;
};

PointLeaves sort_into_leaves(std::span<const float> places);

/// Writes `count` indices for each query. Exact: a leaf is passed over only if its box is too far.
void find_neighbours(const PointLeaves& cloud, std::span<const float> queries, size_t count, int64_t* indices);

void pick_farthest(std::span<const float> places, float dead_zone, size_t count, int64_t* indices);

}  // namespace lockstep::simd
