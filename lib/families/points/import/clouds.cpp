#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/cloud_files.h"
#include "lib/data/naming.h"
#include "lib/families/points/import/sources.h"
#include "lib/families/points/import/surface_sampler.h"
#include "lib/families/points/models/encoder.h"
#include "lib/formats/unread_formats.h"

namespace lockstep::points {
namespace {

/// Whether the file's extension is used for much besides clouds.
bool is_named_like_any_table(const Path& name) { return to_lower(name.extension().string()) == ".csv"; }

enum class Role { none, input, target };

/// Returns the role of a folder such as partial, gt or input_2048.
Role role_of(const std::string& folder) {
  const std::string word = to_lower(folder.substr(0, folder.find_last_not_of("_0123456789") + 1));
  if (word == "input" || word == "partial" || word == "sparse") return Role::input;
  return word == "gt" || word == "complete" || word == "dense" ? Role::target : Role::none;
}

/// Returns a file's role, from the innermost folder that has one, and the file's path without that folder and the
/// extension. An input and its target share that path.
std::pair<Role, Path> classify(const Path& name) {
  Path rest = name.stem();
  for (Path folder = name.parent_path(); !folder.empty(); folder = folder.parent_path()) {
    if (const Role role = role_of(folder.filename()); role != Role::none) return {role, folder.parent_path() / rest};
    rest = folder.filename() / rest;
  }
  return {Role::none, name};
}

/// Moves a pair to the origin if float32 would lose its detail where it is, as in UTM coordinates.
void centre_if_far(Pair& pair, const std::string& where) {
  constexpr double kMostRadii = 256;  // There, float32 still has steps of 1/30,000 of the radius.
  const Frame frame = Frame::of(pair.target.points);
  const auto [x, y, z] = frame.centre;
  if (std::max({std::abs(x), std::abs(y), std::abs(z)}) <= std::min(kMostRadii * frame.radius, kFarthestCentre)) return;
  const auto move = [&](Geometry& cloud) {
    for (Point& point : cloud.points) point = {point[0] - x, point[1] - y, point[2] - z};
  };
  std::ranges::for_each(pair.views, move);
  move(pair.target);
  note("far cloud", where,
       fmt::format("the pair is moved from its centre at {:.0f}, {:.0f}, {:.0f} to the origin, where float32 keeps its "
                   "detail; trainer predict writes in each input's own coordinates",
                   x, y, z));
}

struct Checks {
  int64_t fewest = 0;
  bool normalises = false;

  Geometry checked(Geometry cloud, const std::string& where) const {
    check_cloud(cloud, fewest, where, "; to accept it, lower --min-points, and training will repeat its points");
    return cloud;
  }
  Pair finished(Pair pair, const std::string& where) const {
    normalises ? normalise(pair) : centre_if_far(pair, where);
    return pair;
  }
  Key key() const { return make_key(fewest, normalises); }
};

/// PU-GCN's training file: the smallest and the largest of its data sets poisson_N, [patches, N, 3].
bool add_patches(const Path& path, const Path& name, const Checks& checks, std::vector<Source>& sources) {
  const auto file = std::make_shared<UserHdf5File>(path);
  std::map<Shape, std::string> sets;
  for (const std::string& set : file->names()) {
    if (set.starts_with("poisson_")) sets[file->shape(set)] = set;
  }
  if (sets.empty()) return false;
  const auto input = *sets.begin();
  const auto target = *sets.rbegin();
  const auto holds_clouds = [&](const Shape& shape) {
    return shape.size() == 3 && shape[0] == input.first.at(0) && shape[2] >= 3;
  };
  if (sets.size() < 2 || !holds_clouds(input.first) || !holds_clouds(target.first))
    bad_input("{} has {}; expected two data sets poisson_N of [patches, N, 3]", path.string(), sets);
  const auto read = std::make_shared<std::function<Pair(int64_t)>>([=](int64_t patch) {
    const auto cloud = [&](const auto& set) {
      const std::string where = fmt::format("{}: {}[{}]", path.string(), set.second, patch);
      return checks.checked(cloud_of_rows(file->read(set.second, patch, 1), set.first[2], where), where);
    };
    return checks.finished({{cloud(input)}, cloud(target)}, fmt::format("{}[{}]", path.string(), patch));
  });
  const Key stamp = make_key(stamp_file(path), checks.key());
  for (int64_t patch = 0; patch < input.first[0]; ++patch) {
    Source& source = sources.emplace_back(Source::named(fmt::format("{}[{}]", name.string(), patch)));
    source.stamp = [stamp] { return stamp; };
    source.read = [read, patch] { return (*read)(patch); };
  }
  return true;
}

Source pair_of_files(const Path& name, const std::vector<Path>& views, const Path& target, const Checks& checks) {
  Source source = Source::named(name);
  source.stamp = [=] {
    Key key = make_key(checks.key(), stamp_file(target));
    for (const Path& view : views) key = make_key(key, stamp_file(view));
    return key;
  };
  source.read = [=] {
    Pair pair;
    for (const Path& view : views) pair.views.push_back(checks.checked(read_cloud(view), view));
    pair.target = checks.checked(read_cloud(target), target);
    return checks.finished(std::move(pair), target);
  };
  return source;
}

/// PCN's index: it names the categories, and lists the models to take.
void apply_index(const Path& path, std::vector<Source>& sources, Log& log) {
  std::map<std::tuple<std::string, std::string, std::string>, std::string> listed;
  try {
    for (const Json& entry : read_json(path)) {
      for (const char* split : {"train", "val", "test"}) {
        for (const Json& model : entry.value(split, Json::array()))
          listed[{split, entry.at("taxonomy_id"), model}] = entry.at("taxonomy_name");
      }
    }
  } catch (const Json::exception& error) {
    bad_input("{}: expected a list of taxonomy_id, taxonomy_name, train, val and test ({})", path.string(),
              error.what());
  }
  std::vector<Source> taken;
  for (Source& source : sources) {
    const auto entry = listed.extract({source.split, source.category, Path(source.name).filename()});
    if (!entry.empty()) taken.emplace_back(std::move(source)).category = entry.mapped();
  }
  if (!listed.empty()) {
    const auto& [split, category, model] = listed.begin()->first;
    log.warn("{} lists {} without files, such as {}/{} of {}", path.string(), format_count(std::ssize(listed), "model"),
             category, model, split);
  }
  if (taken.size() < sources.size())
    log.warn("skipping {} not listed in {}", format_count(std::ssize(sources) - std::ssize(taken), "pair"),
             path.string());
  sources = std::move(taken);
}

void add_folder(const Path& root, const Checks& checks, std::vector<Source>& sources, Log& log) {
  std::map<Role, std::map<Path, Path>> files;
  for (const Path& name : list_files(root)) {
    if (!is_cloud_file(name)) {
      if (classify(name).first != Role::none) note_unread_format(root / name);
      continue;
    }
    const auto [role, shared] = classify(name);
    if (role == Role::none && is_named_like_hdf5(name) && add_patches(root / name, name, checks, sources)) continue;
    if (role == Role::none && is_named_like_any_table(name)) continue;
    if (const auto [earlier, is_first] = files[role].emplace(composed(shared), root / name); !is_first)
      bad_input("{} and {} have the same name and role, so the pairing is ambiguous; rename or remove one",
                earlier->second.string(), (root / name).string());
  }
  std::map<Path, Path>& targets = files[Role::target];
  std::map<Path, std::vector<Path>> views;
  for (const auto& [name, path] : files[Role::input]) {
    // A folder in the place of a file holds several views.
    const Path owner = targets.contains(name) ? name : name.parent_path();
    if (!targets.contains(owner))
      bad_input("{} has no target: expected a cloud with the same name under gt/, complete/ or dense/", path.string());
    views[owner].push_back(path);
  }
  for (const auto& [name, paths] : views)
    sources.push_back(pair_of_files(name, paths, targets.extract(name).mapped(), checks));
  for (const auto& [role, reason] :
       {std::pair(Role::target, "without an input"), {Role::none, "outside the folders of inputs and targets"}}) {
    if (!files[role].empty())
      log.warn("skipping {} {}, such as {}", format_count(std::ssize(files[role]), "file"), reason,
               files[role].begin()->second.string());
  }
}

Splits list(const ImportRequest& request) {
  const std::string normalises = request.option("normalise").value_or("false");
  if (normalises != "true" && normalises != "false")
    bad_input("--normalise is '{}', but must be true or false", normalises);
  const Checks checks{count_option(request, "min-points", kFewestPoints, 1), normalises == "true"};
  const Path& root = request.source;
  std::vector<Source> sources;
  if (is_directory(root)) add_folder(root, checks, sources, request.log);
  refuse_unread_format(root);
  if (is_named_like_hdf5(root)) add_patches(root, root.filename(), checks, sources);
  if (const auto index = request.option("index"); index || exists(root / "PCN.json"))
    apply_index(index.value_or(root / "PCN.json"), sources, request.log);
  if (sources.empty()) {
    bad_input(
        "{} has no pairs of clouds: expected folders input/ and gt/, or partial/ and complete/, or an HDF5 file with "
        "data sets poisson_N",
        root.string());
  }
  return make_splits(std::move(sources), request, /*typical_points=*/10'240);
}

}  // namespace

Importer clouds_importer() {
  return {
      "points",
      "a folder with point clouds in input/ and gt/, or partial/ and complete/, at any depth; or PU-GCN's HDF5 file",
      {{"index",
        "PCN's JSON file that lists the categories and models to pack (default: PCN.json in SOURCE, if it exists)"},
       {"min-points", "Minimum number of points in a cloud; a smaller cloud is an error (default: 128)"},
       {"normalise",
        "If true, move and scale each pair of clouds so that its target fills the unit sphere (default: false)"},
       val_share_flag()},
      list};
}

}  // namespace lockstep::points
