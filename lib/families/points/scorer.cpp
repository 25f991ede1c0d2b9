#include "lib/families/points/scorer.h"

#include <ATen/ATen.h>

#include "lib/core/text.h"
#include "lib/data/cloud_files.h"
#include "lib/families/points/import/sources.h"
#include "lib/families/points/metrics.h"

namespace lockstep::points {
namespace {

at::Tensor read_points(const Path& path) {
  const Geometry cloud = read_cloud(path);
  if (cloud.points.empty()) bad_input("{} has no points", path.string());
  return as_tensor(cloud.points).unsqueeze(0);
}

/// Without a model there is no loss, and without the inputs no Chamfer distance of theirs.
Json summarise_files(const at::Tensor& rows) {
  Json scores = Metrics::summarise(rows);
  for (const char* key : {"loss", "chamfer_input", "class_chamfer_input"}) {
    scores.erase(key);
    scores[kScoreDetails]["standard_error"].erase(key);
  }
  return scores;
}

Json score(const ScoreRequest& request) {
  Metrics metrics;
  if (const auto text = request.option("fscore-distance")) {
    metrics.fscore_distance = parse_real(*text).value_or(-1);
    if (metrics.fscore_distance < 0) bad_input("--fscore-distance is '{}', but must be a distance", *text);
  }
  const std::vector<FilePair> pairs = pair_with_labels(request, find_files(request.labels, is_cloud_file));
  std::map<std::string, int64_t> categories;
  for (const FilePair& pair : pairs) categories[Source::named(pair.name).category];
  std::vector<std::string> names;
  for (auto& [name, number] : categories) {
    number = std::ssize(names);
    names.push_back(name.empty() ? "all" : name);
  }

  std::vector<at::Tensor> rows(pairs.size());
  for_each_pair(request, pairs.size(), [&](size_t i) {
    // The search is in float32, so survey coordinates are moved to the origin first.
    const at::Tensor target = read_points(pairs[i].label);
    const at::Tensor centre = target.mean(1, /*keepdim=*/true);
    const at::Tensor output = read_points(pairs[i].prediction) - centre;
    rows[i] = metrics.score(output, output, target - centre,
                            at::tensor(categories.at(Source::named(pairs[i].name).category)), at::zeros({}));
  });
  Json scores = {{"samples", pairs.size()}, {"class_names", names}};
  scores.update(summarise_files(at::cat(rows)));
  std::map<std::string, Json> cases;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Json own = summarise_files(rows[i]);
    for (const char* key : {"chamfer", "hausdorff", "fscore"}) cases[pairs[i].name][key] = own[key];
  }
  name_worst(scores[kScoreDetails], pairs);
  scores[kScoreDetails]["cases"] = object_of(std::move(cases));
  return scores;
}

}  // namespace

FileScorer file_scorer() {
  return {[](const Path& file, bool /*is_alone*/) { return is_cloud_file(file); },
          /*precedence=*/1,
          {{"fscore-distance", "For point clouds, the distance threshold of the F-score (default: 0.01)"}},
          score};
}

}  // namespace lockstep::points
