#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "lib/families/forecasting/geometry.h"

namespace lockstep::forecasting {

struct LaneFlags {
  bool turns_left = false;
  bool turns_right = false;
  bool has_traffic_control = false;
  bool is_intersection = false;
};

struct Lane {
  int64_t id = 0;
  std::vector<Place> centreline;  ///< At least two points, in driving direction.
  LaneFlags flags;
  /// The ids of connected lanes, which need not be in the map. There is at most one neighbour on each side.
  std::vector<int64_t> predecessors;
  std::vector<int64_t> successors;
  std::vector<int64_t> left;
  std::vector<int64_t> right;
};

/// The lanes of a city, indexed by a grid. Thread-safe.
class LaneMap {
 public:
  explicit LaneMap(std::vector<Lane> lanes);

  /// Returns the lanes whose bounding box, grown by half a lane's width, overlaps the square that extends `reach`
  /// metres from `centre` along each axis. They are in the map's order.
  std::vector<const Lane*> near(Place centre, double reach) const;

 private:
  std::vector<Lane> lanes_;
  std::vector<Bounds> bounds_;
  std::map<std::pair<int64_t, int64_t>, std::vector<size_t>> cells_;
  std::vector<size_t> oversized_;  // These lanes would fill too many cells, so every search checks them.
};

}  // namespace lockstep::forecasting
