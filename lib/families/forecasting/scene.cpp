#include "lib/families/forecasting/scene.h"

#include <cstring>
#include <numbers>
#include "lib/data/array_values.h"

namespace lockstep::forecasting {
namespace {

enum FieldNumber { kFrame, kTracks, kRoles, kSeconds, kLanePoints, kLanes, kEdges, kEdgeCounts, kName };
enum Count { kScenes, kWithLanes, kWithoutFuture, kTrackCount, kNodeCount, kCounts };

constexpr int64_t kLaneColumns = 6;

void append(std::vector<float>& values, Place place) {
  values.push_back(static_cast<float>(place.x));
  values.push_back(static_cast<float>(place.y));
}

std::vector<Place> take_places(std::span<const float>& values, int64_t count) {
  std::vector<Place> places(std::min<size_t>(count, values.size() / 2));
  for (size_t i = 0; i < places.size(); ++i) places[i] = {values[2 * i], values[2 * i + 1]};
  values = values.subspan(2 * places.size());
  return places;
}

}  // namespace

Horizon Horizon::of(const Description& description) {
  return {description.attributes.at("observed_steps"), description.attributes.at("future_steps")};
}

Description describe(const Horizon& horizon) {
  return {kFamilyName,
          {{"frame", DType::float64, 1},
           {"tracks", DType::float32, 3},
           {"roles", DType::uint8, 1},
           {"seconds", DType::float64, 1},
           {"lane_points", DType::float32, 2},
           {"lanes", DType::int32, 2},
           {"edges", DType::int32, 2},
           {"edge_counts", DType::int32, 1},
           {"name", DType::uint8, 1}},
          {{"observed_steps", horizon.observed}, {"future_steps", horizon.future}}};
}

Record make_record(const Recording& recording, const std::string& name) {
  const Horizon& horizon = recording.horizon;
  const Place origin = recording.tracks[0].places[horizon.observed - 1];
  const Frame frame(origin, std::numbers::pi - (recording.tracks[0].places[horizon.observed - 2] - origin).angle());
  std::vector<float> places;
  std::vector<Role> roles;
  for (const Track& track : recording.tracks) {
    if (std::ranges::none_of(std::span(track.places).first(horizon.observed), &Place::is_present)) continue;
    roles.push_back(track.role);
    for (const Place place : track.places) append(places, place.is_present() ? frame.to_local(place) : place);
  }

  const LaneGraph graph = recording.map ? LaneGraph::around(frame, *recording.map) : LaneGraph();
  std::vector<float> points;
  std::vector<int32_t> lanes;
  for (const auto& [centreline, flags, is_close] : graph.lanes) {
    for (const Place point : centreline) append(points, point);
    lanes.push_back(static_cast<int32_t>(centreline.size()));
    for (const bool flag :
         {flags.turns_left, flags.turns_right, flags.has_traffic_control, flags.is_intersection, is_close})
      lanes.push_back(flag ? 1 : 0);
  }
  std::vector<LaneGraph::Edge> edges;
  std::vector<int32_t> edge_counts;
  for (const auto& set : graph.edges) {
    edges.insert(edges.end(), set.begin(), set.end());
    edge_counts.push_back(static_cast<int32_t>(set.size()));
  }
  return {array_of(DType::float64, {3}, std::vector{origin.x, origin.y, frame.angle}),
          array_of(DType::float32, {std::ssize(roles), horizon.steps(), 2}, places),
          array_of(DType::uint8, {std::ssize(roles)}, roles),
          array_of(DType::float64, {horizon.observed}, recording.seconds),
          array_of(DType::float32, {std::ssize(points) / 2, 2}, points),
          array_of(DType::int32, {std::ssize(graph.lanes), kLaneColumns}, lanes),
          array_of(DType::int32, {std::ssize(edges), 2}, edges),
          array_of(DType::int32, {std::ssize(edge_counts)}, edge_counts),
          Array::of_text(name)};
}

void Scene::mirror() {
  for (Track& track : tracks) {
    for (Place& place : track.places) place.y = -place.y;
  }
  for (LaneGraph::Polyline& lane : graph.lanes) {
    for (Place& point : lane.points) point.y = -point.y;
    std::swap(lane.flags.turns_left, lane.flags.turns_right);
  }
  std::swap(graph.edges[2 * LaneGraph::kScales], graph.edges[2 * LaneGraph::kScales + 1]);
  frame = {{frame.origin.x, -frame.origin.y}, -frame.angle};
}

Scene Scene::read(const StoredSample& stored, const Horizon& horizon, bool with_edges) {
  const auto frame = values_of<double>(stored.read("frame"));
  Scene scene{horizon, {{frame.at(0), frame.at(1)}, frame.at(2)}, {}, values_of<double>(stored.read("seconds"))};
  const auto places = values_of<float>(stored.read("tracks"));
  std::span<const float> rest = places;
  for (const Role role : values_of<Role>(stored.read("roles")))
    scene.tracks.push_back({role, take_places(rest, horizon.steps())});
  if (stored.shape("lanes")[0] == 0) return scene;

  const auto points = values_of<float>(stored.read("lane_points"));
  rest = points;
  for (const auto& row : values_of<std::array<int32_t, kLaneColumns>>(stored.read("lanes")))
    scene.graph.lanes.push_back(
        {take_places(rest, row[0]), {row[1] != 0, row[2] != 0, row[3] != 0, row[4] != 0}, row[5] != 0});
  if (!with_edges) return scene;
  const auto edges = values_of<LaneGraph::Edge>(stored.read("edges"));
  auto next = edges.begin();
  for (size_t set = 0; const int32_t count : values_of<int32_t>(stored.read("edge_counts"))) {
    scene.graph.edges.at(set++).assign(next, next + count);
    next += count;
  }
  return scene;
}

const Survey& scene_survey() {
  static const Survey survey{kCounts,
                             [](const Record& record, std::span<int64_t> counts) {
                               const Array& tracks = record[kTracks];
                               float agents_last = 0;
                               std::memcpy(&agents_last, &tracks.bytes[(2 * tracks.shape[1] - 1) * sizeof(float)],
                                           sizeof(float));
                               counts[kScenes] = 1;
                               counts[kWithLanes] = record[kLanes].shape[0] > 0 ? 1 : 0;
                               counts[kWithoutFuture] = std::isnan(agents_last) ? 1 : 0;
                               counts[kTrackCount] = tracks.shape[0];
                               counts[kNodeCount] = record[kLanePoints].shape[0] - record[kLanes].shape[0];
                             },
                             [](std::span<const int64_t> totals) -> Json {
                               const auto mean = [&](Count count) {
                                 return static_cast<double>(totals[count]) / static_cast<double>(totals[kScenes]);
                               };
                               return {{"scenes_with_lanes", totals[kWithLanes]},
                                       {"scenes_without_future", totals[kWithoutFuture]},
                                       {"tracks", mean(kTrackCount)},
                                       {"lane_nodes", mean(kNodeCount)}};
                             }};
  return survey;
}

}  // namespace lockstep::forecasting
