// Finds the scenes of Argoverse 1 or 2, and their splits.

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/families/forecasting/import/sources.h"

namespace lockstep::forecasting {
namespace {

class SceneFiles : public Items {
 public:
  SceneFiles(Path folder, std::vector<Path> names, std::shared_ptr<const CityMaps> maps)
      : folder_(std::move(folder)),
        names_(std::move(names)),
        maps_(std::move(maps)),
        description_(describe(is_argoverse2_scene(names_[0]) ? kArgoverse2 : kArgoverse1)) {
    for (const auto& [city, file] : maps_->files()) maps_stamp_ = make_key(maps_stamp_, stamp_file(file));
  }

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &scene_survey(); }
  int64_t size() const override { return std::ssize(names_); }
  int64_t typical_bytes() const override { return maps_->files().empty() ? 64 << 10 : 256 << 10; }

  uint64_t stamp(int64_t item) const override {
    const Path path = folder_ / names_[item];
    const bool has_own_map = is_argoverse2_scene(path) && exists(map_beside(path));
    return make_key(hash_text(names_[item].native()), stamp_file(path),
                    has_own_map ? stamp_file(map_beside(path)) : maps_stamp_);
  }

  Record convert(int64_t item) const override {
    const Path path = folder_ / names_[item];
    const Recording recording = is_argoverse2_scene(path) ? read_argoverse2(path) : read_argoverse1(path, *maps_);
    return with_context(path, [&] { return make_record(recording, path.stem()); });
  }

 private:
  Path folder_;
  std::vector<Path> names_;
  std::shared_ptr<const CityMaps> maps_;
  Description description_;
  Key maps_stamp_ = 0;
};

/// The innermost folder with the name of a split decides.
std::string split_of(const Path& name) {
  std::string split = "train";
  for (const Path& part : name.parent_path())
    split = to_lower(part.string()) == "test_obs" ? "test" : split_named(part).value_or(split);
  return split;
}

void tell_of_maps(const Path& folder, const std::vector<Path>& names, const CityMaps& maps, Log& log) {
  for (const auto& [city, file] : maps.files()) log.info("reading lanes from {}", file.string());
  const auto without = std::ranges::count_if(names, [&](const Path& name) {
    return is_argoverse2_scene(name) ? !exists(map_beside(folder / name)) : maps.files().empty();
  });
  if (without == 0) return;
  log.warn("no map for {}, so training uses only the tracks there; {}", format_count(without, "scene"),
           is_argoverse2_scene(names[0]) ? "a log_map_archive_ID.json belongs beside each scenario_ID.parquet"
                                         : "pass --maps with the folder of the vector maps");
}

Splits list(const ImportRequest& request) {
  const bool is_folder = is_directory(request.source);
  const Path folder = is_folder ? request.source : request.source.parent_path();
  std::vector<Path> names = is_folder ? list_files(folder) : std::vector{request.source.filename()};
  std::erase_if(names, [](const Path& name) { return !is_argoverse1_scene(name) && !is_argoverse2_scene(name); });
  if (names.empty()) {
    bad_input(
        "{} has no scenes; expected Argoverse's own NUMBER.csv or scenario_ID.parquet, not preprocessed files. If you "
        "have the devkit's pickled scenes, name the folder of CSV files that they were made from",
        request.source.string());
  }
  const bool is_second = is_argoverse2_scene(names[0]);
  std::map<std::string, std::vector<Path>> by_split;
  for (const Path& name : names) {
    if (is_argoverse2_scene(name) != is_second) {
      bad_input("{} has scenes of Argoverse 1 and 2, {} and {}, which differ in length; pack them separately",
                folder.string(), names[0].string(), name.string());
    }
    by_split[split_of(name)].push_back(name);
  }
  auto maps = std::make_shared<const CityMaps>();
  if (const auto given = request.option("maps"); !is_second)
    maps = given ? CityMaps::in(*given) : CityMaps::near(request.source);
  tell_of_maps(folder, names, *maps, request.log);
  Splits splits;
  for (auto& [split, files] : by_split) splits[split] = std::make_unique<SceneFiles>(folder, std::move(files), maps);
  return splits;
}

}  // namespace

void settle_agent(Recording& recording, int64_t steps) {
  const auto agent = std::ranges::find(recording.tracks, Role::agent, &Track::role);
  std::rotate(recording.tracks.begin(), agent, agent + 1);
  for (int64_t step = 0; step < steps; ++step) {
    if (!recording.tracks[0].places[step].is_present())
      bad_input("the agent '{}' has no row at step {} of {}; the agent needs a row at every step", recording.agent_id,
                step, steps);
  }
}

Importer argoverse_importer() {
  return {"argoverse",
          "a folder with Argoverse 1 CSVs or Argoverse 2 scenarios at any depth",
          {{"maps", "Folder with Argoverse 1's vector maps (default: map_files in or above SOURCE)"}},
          list};
}

}  // namespace lockstep::forecasting
