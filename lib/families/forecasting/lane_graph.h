#pragma once

#include <array>

#include "lib/families/forecasting/lane_map.h"

namespace lockstep::forecasting {

/// The lanes around one agent, in its frame. Each pair of consecutive points of a lane is a node.
struct LaneGraph {
  static constexpr size_t kScales = 6;
  /// Predecessors at 1, 2, 4, 8, 16 and 32 edges, successors likewise, left, right.
  static constexpr size_t kEdgeSets = 2 * kScales + 2;
  /// Two node numbers. The first node receives a message from the second.
  using Edge = std::array<int32_t, 2>;

  struct Polyline {
    std::vector<Place> points;
    LaneFlags flags;
    bool is_close = false;  ///< The lane is within 50 m of the agent along the city's axes.
  };
  struct Node {
    Place centre;
    Place vector;
    LaneFlags flags;
  };

  std::vector<Polyline> lanes;
  std::array<std::vector<Edge>, kEdgeSets> edges;  ///< Each set is sorted and has no duplicates.

  /// Returns the nodes of all lanes, in the order of the lanes.
  std::vector<Node> nodes() const;

  /// Builds the graph around the frame's origin. Throws an InputError if it would have too many nodes or edges.
  static LaneGraph around(const Frame& frame, const LaneMap& map);
};

}  // namespace lockstep::forecasting
