#include "lib/families/forecasting/scorer.h"

#include <ATen/ATen.h>

#include "lib/core/text.h"
#include "lib/families/forecasting/import/sources.h"
#include "lib/families/forecasting/metrics.h"
#include "lib/formats/csv.h"

namespace lockstep::forecasting {
namespace {

/// Reads a file that trainer predict has written, as a batch of one scene in the city's coordinates.
Forecast read_forecast(const Path& path, const Horizon& horizon) {
  constexpr size_t kMostModes = 1000;
  enum Column { kMode, kProbability, kStep, kX, kY };
  struct ReadMode {
    double probability = 0;
    std::map<double, Place> places;
  };
  std::map<double, ReadMode> modes;
  for (CsvReader table(path, {"MODE", "PROBABILITY", "STEP", "X", "Y"}); table.next();) {
    ReadMode& mode = modes[table.number(kMode)];
    mode.probability = table.number(kProbability);
    const double step = table.number(kStep);
    if (step < static_cast<double>(horizon.observed) || step >= static_cast<double>(horizon.steps()) ||
        step != std::floor(step))
      bad_input("{}: STEP is {}, but the future has the steps {} to {}", table.where(), step, horizon.observed,
                horizon.steps() - 1);
    if (modes.size() > kMostModes || mode.probability < 0 ||
        !mode.places.emplace(step, Place{table.number(kX), table.number(kY)}).second)
      bad_input("{}: expected one row for each step of at most {} modes, with probabilities from 0 on", table.where(),
                kMostModes);
  }
  if (modes.empty()) bad_input("{} has no rows", path.string());
  const size_t steps = modes.begin()->second.places.size();
  std::vector<double> places;
  std::vector<double> chances;
  for (const auto& [number, mode] : modes) {
    if (mode.places.size() != steps || mode.places.rbegin()->first != static_cast<double>(horizon.observed + steps - 1))
      bad_input("{}: the mode {} lacks steps; all modes need the same ones, from {} on", path.string(), number,
                horizon.observed);
    chances.push_back(mode.probability);
    for (const auto& [step, place] : mode.places) places.insert(places.end(), {place.x, place.y});
  }
  return {at::tensor(places).view({1, std::ssize(modes), -1, 2}), at::tensor(chances).log().unsqueeze(0)};
}

at::Tensor score_scene(const FilePair& pair) {
  const Recording recording =
      is_argoverse2_scene(pair.label) ? read_argoverse2(pair.label) : read_argoverse1(pair.label, CityMaps());
  Forecast forecast = read_forecast(pair.prediction, recording.horizon);
  // The metrics expect the agent at the origin when the future begins.
  Scene scene{.horizon = recording.horizon, .frame = Frame({0, 0}, 0), .tracks = {recording.tracks[0]}};
  const Place origin = scene.agent_at(scene.horizon.observed - 1);
  for (Place& place : scene.tracks[0].places) place = place - origin;
  forecast.paths -= at::tensor(std::vector{origin.x, origin.y});
  std::vector<double> truth;
  for (int64_t step = 0; step < forecast.paths.size(2); ++step) {
    const Place place = scene.agent_at(scene.horizon.observed + step);
    if (!place.is_present()) bad_input("{} has no future to score against", pair.label.string());
    truth.insert(truth.end(), {place.x, place.y});
  }
  const Place velocity = recent_velocity(scene);
  return score_forecast(forecast, at::tensor(truth).view({1, -1, 2}),
                        at::tensor(std::vector{velocity.x, velocity.y}).view({1, 2}));
}

Json score(const ScoreRequest& request) {
  const auto is_scene = [](const Path& file) { return is_argoverse1_scene(file) || is_argoverse2_scene(file); };
  const std::vector<FilePair> pairs = pair_with_labels(request, find_files(request.labels, is_scene));
  std::vector<at::Tensor> rows(pairs.size());
  for_each_pair(request, pairs.size(), [&](size_t i) { rows[i] = score_scene(pairs[i]); });
  Json scores = {{"samples", pairs.size()}};
  scores.update(summarise_scenes(at::cat(rows)));
  std::map<std::string, Json> cases;
  for (size_t i = 0; i < pairs.size(); ++i) {
    for (const auto* value = rows[i].const_data_ptr<double>(); const char* name : kScores)
      cases[pairs[i].name][name] = *value++;
  }
  name_worst(scores[kScoreDetails], pairs);
  scores[kScoreDetails]["cases"] = object_of(std::move(cases));
  return scores;
}

bool is_forecast(const Path& file, bool /*is_alone*/) {
  if (!is_argoverse1_scene(file)) return false;
  std::string start(256, ' ');
  File(file, File::Mode::read).read_some(writable_bytes_of(start));
  start = to_lower(start.substr(0, start.find('\n')));
  return std::ranges::all_of(std::array{"mode", "probability", "step"},
                             [&](const char* column) { return start.find(column) != std::string::npos; });
}

}  // namespace

FileScorer file_scorer() { return {is_forecast, /*precedence=*/4, {}, score}; }

}  // namespace lockstep::forecasting
