#pragma once

// The searches of point_search.h in one cloud, on one thread. `places` holds x, y and z for each point.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace lockstep::simd {

/// A cloud in the leaves of a k-d tree. The rest of the tree is not kept: at the sizes that networks take, measuring
/// all the leaves' boxes with vectors is quicker than walking it.
struct PointLeaves {
  static constexpr size_t kPoints = 32;
  static constexpr size_t kBoxesAtOnce = 16;

  /// Places that are not used lie at infinity.
  struct Leaf {
    std::array<std::array<float, kPoints>, 3> axes;
    std::array<uint32_t, kPoints> indices;
  };

  std::vector<Leaf> leaves;
  std::array<std::vector<float>, 3> low;  ///< By axis and leaf, filled up to kBoxesAtOnce.
  std::array<std::vector<float>, 3> high;
};

PointLeaves sort_into_leaves(std::span<const float> places);

/// Writes `count` indices for each query. Exact: a leaf is passed over only if its box is too far.
void find_neighbours(const PointLeaves& cloud, std::span<const float> queries, size_t count, int64_t* indices);

void pick_farthest(std::span<const float> places, float dead_zone, size_t count, int64_t* indices);

}  // namespace lockstep::simd
