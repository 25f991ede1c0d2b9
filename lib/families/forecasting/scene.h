#pragma once

// A scene in the agent's frame, and how it is stored; docs/formats.md lists the fields. All models use the same stored
// form.

#include "lib/data/importer.h"
#include "lib/families/forecasting/lane_graph.h"

namespace lockstep::forecasting {

constexpr const char* kFamilyName = "forecasting";

/// The numbers of observed and future time steps in a scene.
struct Horizon {
  int64_t observed = 20;
  int64_t future = 30;

  int64_t steps() const { return observed + future; }
  bool operator==(const Horizon&) const = default;
  static Horizon of(const Description& description);
};

enum class Role : uint8_t { av, agent, other };

struct Track {
  Role role = Role::other;
  std::vector<Place> places;  ///< One for each step of the horizon.
};

/// A scene as it is read from a file, in the city's coordinates.
struct Recording {
  Horizon horizon;
  std::vector<Track> tracks;    ///< The agent is first, and present at every observed step.
  std::vector<double> seconds;  ///< The time of each observed step, counted from the first step.
  std::string agent_id;
  std::shared_ptr<const LaneMap> map;  ///< May be null.
};

struct Scene {
  Horizon horizon;
  Frame frame;
  std::vector<Track> tracks;  ///< The agent is first.
  std::vector<double> seconds;
  LaneGraph graph;

  Place agent_at(int64_t step) const { return tracks[0].places[step]; }

  /// Exchanges left and right, by mirroring everything about the agent's heading.
  void mirror();

  /// Reads a stored scene. The lane graph's edges are read only if `with_edges` is true.
  static Scene read(const StoredSample& stored, const Horizon& horizon, bool with_edges);
};

Description describe(const Horizon& horizon);
Record make_record(const Recording& recording, const std::string& name);

/// The survey that computes the attributes "scenes_with_lanes" and "scenes_without_future", and the means "tracks" and
/// "lane_nodes".
const Survey& scene_survey();

}  // namespace lockstep::forecasting
