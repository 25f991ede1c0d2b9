#include "lib/families/forecasting/lane_graph.h"

#include <numbers>
#include <numeric>
#include <unordered_map>

#include "lib/core/error.h"

namespace lockstep::forecasting {
namespace {

using Edges = std::vector<LaneGraph::Edge>;

constexpr size_t kMostNodes = 1 << 16;  // A real scene has a few thousand at most.
constexpr size_t kMostEdges = 1 << 22;

void sort_uniquely(Edges& edges) {
  std::ranges::sort(edges);
  edges.erase(std::ranges::unique(edges).begin(), edges.end());
}

/// Returns the pairs of nodes that a path of two of these edges connects.
Edges squared(const Edges& edges, size_t nodes) {
  std::vector<size_t> starts(nodes + 1);
  for (const auto& [to, from] : edges) ++starts[to + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Edges result;
  std::vector<int32_t> last_receiver(nodes, -1);
  for (int32_t to = 0; to < static_cast<int32_t>(nodes); ++to) {
    const auto first = std::ssize(result);
    for (size_t i = starts[to]; i < starts[to + 1]; ++i) {
      for (size_t j = starts[edges[i][1]]; j < starts[edges[i][1] + 1]; ++j) {
        if (std::exchange(last_receiver[edges[j][1]], to) != to) result.push_back({to, edges[j][1]});
      }
    }
    std::sort(result.begin() + first, result.end());
    if (result.size() > kMostEdges)
      bad_input("the lanes around the agent have more than {} links, which is the limit", kMostEdges);
  }
  return result;
}

class Builder {
 public:
  Builder(const Frame& frame, const LaneMap& map) {
    const std::vector<const Lane*> close = map.near(frame.origin, 50);
    int32_t count = 0;
    for (const Lane* lane : map.near(frame.origin, 2 * kRange)) {
      std::vector<Place> points(lane->centreline.size());
      std::ranges::transform(lane->centreline, points.begin(), [&](Place point) { return frame.to_local(point); });
      if (!Bounds::of(points).overlaps(Bounds::around({0, 0}, kRange))) continue;
      if (count + points.size() > kMostNodes)
        bad_input("the lanes around the agent have over {} points, which is the limit", kMostNodes);
      by_id_[lane->id] = kept_.size();
      kept_.push_back({lane, count, count + static_cast<int32_t>(points.size()) - 2});
      count = kept_.back().last + 1;
      graph_.lanes.push_back({std::move(points), lane->flags, std::ranges::binary_search(close, lane)});
    }
    nodes_ = graph_.nodes();
  }

  LaneGraph finish() {
    Edges& before = graph_.edges[0];
    Edges& after = graph_.edges[LaneGraph::kScales];
    for (const Kept& own : kept_) {
      for (int32_t node = own.first; node < own.last; ++node) {
        before.push_back({node + 1, node});
        after.push_back({node, node + 1});
      }
      for (const Kept* other : find(own.lane->predecessors)) before.push_back({own.first, other->last});
      for (const Kept* other : find(own.lane->successors)) after.push_back({own.last, other->first});
      link_sideways(own, own.lane->left, graph_.edges[2 * LaneGraph::kScales]);
      link_sideways(own, own.lane->right, graph_.edges.back());
    }
    sort_uniquely(before);
    sort_uniquely(after);
    for (size_t set = 0; set < 2 * LaneGraph::kScales; ++set) {
      if (set % LaneGraph::kScales != 0) graph_.edges[set] = squared(graph_.edges[set - 1], nodes_.size());
    }
    return std::move(graph_);
  }

 private:
  struct Kept {
    const Lane* lane;
    int32_t first;
    int32_t last;
  };

  std::vector<const Kept*> find(const std::vector<int64_t>& ids) const {
    std::vector<const Kept*> found;
    for (const int64_t id : ids) {
      if (const auto entry = by_id_.find(id); entry != by_id_.end()) found.push_back(&kept_[entry->second]);
    }
    return found;
  }

  void link_sideways(const Kept& own, const std::vector<int64_t>& side, Edges& edges) const {
    const std::vector<const Kept*> neighbour = find(side);
    if (neighbour.empty()) return;
    std::vector<const Kept*> candidates = find(neighbour[0]->lane->predecessors);
    std::ranges::copy(find(neighbour[0]->lane->successors), std::back_inserter(candidates));
    candidates.push_back(neighbour[0]);
    for (int32_t node = own.first; node <= own.last; ++node) {
      std::pair<double, int32_t> nearest{INFINITY, 0};
      for (const Kept* lane : candidates) {
        for (int32_t other = lane->first; other <= lane->last; ++other)
          nearest = std::min(nearest, {(nodes_[other].centre - nodes_[node].centre).length(), other});
      }
      const double turn = nodes_[nearest.second].vector.angle() - nodes_[node].vector.angle();
      if (nearest.first < 6 && std::abs(std::remainder(turn, 2 * std::numbers::pi)) < std::numbers::pi / 4)
        edges.push_back({node, nearest.second});
    }
  }

  LaneGraph graph_;
  std::vector<Kept> kept_;
  std::unordered_map<int64_t, size_t> by_id_;
  std::vector<LaneGraph::Node> nodes_;
};

}  // namespace

std::vector<LaneGraph::Node> LaneGraph::nodes() const {
  std::vector<Node> all;
  for (const auto& [points, flags, is_close] : lanes) {
    for (size_t i = 1; i < points.size(); ++i)
      all.push_back({(points[i] + points[i - 1]) * 0.5, points[i] - points[i - 1], flags});
  }
  return all;
}

LaneGraph LaneGraph::around(const Frame& frame, const LaneMap& map) { return Builder(frame, map).finish(); }

}  // namespace lockstep::forecasting
