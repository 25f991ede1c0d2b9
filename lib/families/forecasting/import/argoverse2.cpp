// The scenes of Argoverse 2: a Parquet table, with a map of its own beside it.

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/forecasting/import/sources.h"
#include "lib/formats/parquet.h"

namespace lockstep::forecasting {
namespace {

constexpr std::string_view kScenario = "scenario_";
constexpr double kSecondsAStep = 0.1;

Lane read_lane(const Json& segment) {
  Lane lane{.id = segment.at("id"), .flags = {.is_intersection = segment.at("is_intersection")}};
  for (const Json& point : segment.at("centerline")) {
    lane.centreline.push_back({point.at("x"), point.at("y")});
    if (lane.centreline.back().length() > kFarthest)
      bad_input("a point is farther than {} m from the origin", kFarthest);
  }
  if (lane.centreline.size() < 2) bad_input("its centerline has fewer than two points");
  for (const Json& id : segment.at("predecessors")) lane.predecessors.push_back(id);
  for (const Json& id : segment.at("successors")) lane.successors.push_back(id);
  if (const Json& id = segment.at("left_neighbor_id"); !id.is_null()) lane.left.push_back(id);
  if (const Json& id = segment.at("right_neighbor_id"); !id.is_null()) lane.right.push_back(id);
  return lane;
}

LaneMap read_map(const Path& path) {
  const Json map = read_json(path);
  if (!map.contains("lane_segments")) bad_input("{} has no \"lane_segments\"", path.string());
  std::vector<Lane> lanes;
  for (const auto& [id, segment] : map["lane_segments"].items()) {
    try {
      lanes.push_back(read_lane(segment));
    } catch (const std::exception& error) {
      bad_input("{}: the lane segment {}: {}", path.string(), id, error.what());
    }
  }
  return LaneMap(std::move(lanes));
}

Recording read_tracks(const ParquetColumns& table) {
  const std::vector<std::string>& ids = table.at("track_id").texts;
  for (const auto& [name, column] : table) {
    const bool is_text = name.ends_with("_id");
    if (ids.empty() || (is_text ? column.texts.size() : column.numbers.size()) != ids.size())
      bad_input("the column {} must have {} in each row, and there must be rows", name, is_text ? "text" : "a number");
  }
  Recording recording{.horizon = kArgoverse2, .agent_id = table.at("focal_track_id").texts[0]};
  std::map<std::string, size_t> numbers;
  int64_t steps = kArgoverse2.observed;
  for (size_t row = 0; row < ids.size(); ++row) {
    const auto [number, is_new] = numbers.emplace(ids[row], numbers.size());
    if (numbers.size() > kMostTracks) bad_input("the scene has more than {} tracks, which is the limit", kMostTracks);
    const Role role = ids[row] == "AV" ? Role::av : Role::other;
    if (is_new)
      recording.tracks.push_back(
          {ids[row] == recording.agent_id ? Role::agent : role, std::vector<Place>(kArgoverse2.steps())});
    const double step = table.at("timestep").numbers[row];
    if (step != std::floor(step) || step < 0 || step >= static_cast<double>(kArgoverse2.steps()))
      bad_input("row {}: timestep is {}, but must be from 0 to {}", row, step, kArgoverse2.steps() - 1);
    if (step >= static_cast<double>(kArgoverse2.observed)) steps = kArgoverse2.steps();
    Place& place = recording.tracks[number->second].places[static_cast<size_t>(step)];
    if (place.is_present()) bad_input("row {}: a second row of the track '{}' at timestep {}", row, ids[row], step);
    place = {table.at("position_x").numbers[row], table.at("position_y").numbers[row]};
    if (!(place.length() <= kFarthest)) bad_input("row {}: the position must be finite, and in metres", row);
  }
  if (!numbers.contains(recording.agent_id)) bad_input("the focal track '{}' has no row", recording.agent_id);
  for (int64_t step = 0; step < kArgoverse2.observed; ++step)
    recording.seconds.push_back(static_cast<double>(step) * kSecondsAStep);
  settle_agent(recording, steps);
  return recording;
}

}  // namespace

bool is_argoverse2_scene(const Path& path) { return to_lower(path.extension().string()) == ".parquet"; }

Path map_beside(const Path& parquet) {
  const std::string stem = parquet.stem();
  return parquet.parent_path() /
         fmt::format("log_map_archive_{}.json", stem.substr(stem.starts_with(kScenario) ? kScenario.size() : 0));
}

Recording read_argoverse2(const Path& parquet) {
  const ParquetColumns table =
      read_parquet(parquet, {"track_id", "focal_track_id", "timestep", "position_x", "position_y"});
  Recording recording = with_context(parquet, [&] { return read_tracks(table); });
  if (const Path map = map_beside(parquet); exists(map)) recording.map = std::make_shared<const LaneMap>(read_map(map));
  return recording;
}

}  // namespace lockstep::forecasting
