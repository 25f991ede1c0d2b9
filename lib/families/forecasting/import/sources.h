#pragma once

// Reads Argoverse's files. Errors are InputErrors that name the file, and the line where it has lines.

#include <mutex>

#include "lib/families/forecasting/scene.h"

namespace lockstep::forecasting {

constexpr Horizon kArgoverse1{20, 30};
constexpr Horizon kArgoverse2{50, 60};
constexpr size_t kMostTracks = 4096;
constexpr double kFarthest = 1e8;  ///< Metres, in any map projection.

Importer argoverse_importer();
Review review();

/// The vector maps of Argoverse 1 in one folder, each read when it is first asked for. Thread-safe.
class CityMaps {
 public:
  CityMaps() = default;
  /// Finds the maps in `folder`. Throws an InputError if there is none.
  static std::shared_ptr<const CityMaps> in(const Path& folder);
  /// Finds the maps in `scenes` or the folders just above it, or in a map_files folder in any of these. The result may
  /// hold no maps.
  static std::shared_ptr<const CityMaps> near(const Path& scenes);

  const std::map<std::string, Path>& files() const { return files_; }
  /// Returns the city's map, or null if there are no maps at all. An unknown city is an InputError that names no scene
  /// file.
  std::shared_ptr<const LaneMap> of(const std::string& city) const;

 private:
  void look_in(const Path& folder);

  std::map<std::string, Path> files_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const LaneMap>> read_;
};

LaneMap read_vector_map(const Path& xml);
Recording read_argoverse1(const Path& csv, const CityMaps& maps);

/// Returns the path of the map that belongs to scenario_ID.parquet. The map need not exist.
Path map_beside(const Path& parquet);
Recording read_argoverse2(const Path& parquet);

bool is_argoverse1_scene(const Path& path);
bool is_argoverse2_scene(const Path& path);

/// Puts the track with the agent's role first, and checks that the agent has a position at each of the file's `steps`.
void settle_agent(Recording& recording, int64_t steps);

}  // namespace lockstep::forecasting
