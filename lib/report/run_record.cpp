#include "lib/report/run_record.h"

#include <fmt/ranges.h>

#include <fstream>

#include "lib/core/error.h"

namespace lockstep {
namespace {

/// Averages one metric over the folds, weighted by sample count. Returns null if no fold has the metric.
Json pooled(const std::vector<const RunRecord*>& folds, const Json::json_pointer& place) {
  double sum = 0;
  double samples = 0;
  for (const RunRecord* fold : folds) {
    if (!fold->scores.contains(place) || !fold->scores.at(place).is_number()) continue;
    sum += fold->scores.at(place).get<double>() * fold->scores.value("samples", 1.0);
    samples += fold->scores.value("samples", 1.0);
  }
  return samples > 0 ? Json(sum / samples) : Json();
}

}  // namespace

RunRecord RunRecord::read(const Path& folder) {
  if (!exists(folder / "summary.json")) bad_input("{} holds no run: it has no summary.json", folder.string());
  RunRecord run{.name = folder.string(), .summary = read_json(folder / "summary.json"), .scores = Json::object()};
  if (!run.summary.is_object()) bad_input("{} is not a run's summary", (folder / "summary.json").string());
  for (const char* part : {"val", "val_details"}) {
    if (run.summary.value(part, Json()).is_object()) run.scores.update(run.summary[part]);
  }
  run.settings = parse_config(read_file(folder / "config.yaml"), folder / "config.yaml");
  std::ifstream lines(folder / "metrics.jsonl");
  for (std::string text; std::getline(lines, text);) {
    if (Json line = parse_json_or_null(text); line.is_object())
      run.metrics.push_back(std::move(line));  // The last line may be incomplete.
  }
  return run;
}

std::vector<RunRecord> RunRecord::pool_folds(const std::vector<RunRecord>& runs) {
  std::map<std::string, std::map<std::string, const RunRecord*>> by_recipe;
  for (const RunRecord& run : runs) {
    if (!run.settings.contains("data.fold") || run.settings.at("data.fold").items.empty() || run.scores.empty())
      continue;
    std::string recipe;
    for (const auto& [key, value] : run.settings) {
      if (key != "data.fold" && key != "data.stage_to") recipe += fmt::format("{}={}\n", key, value.items);
    }
    by_recipe[recipe][run.settings.at("data.fold").items[0]] = &run;
  }
  std::vector<RunRecord> pools;
  for (const auto& [recipe, by_fold] : by_recipe) {
    if (by_fold.size() < 2) continue;
    std::vector<const RunRecord*> folds;
    std::vector<std::string> numbers;
    int64_t samples = 0;
    for (const auto& [number, fold] : by_fold) {
      folds.push_back(fold);
      numbers.push_back(number);
      samples += fold->scores.value("samples", 0);
    }
    RunRecord& pool = pools.emplace_back(
        RunRecord{.name = fmt::format("folds {} pooled, as in {}", fmt::join(numbers, ", "), folds[0]->name),
                  .summary = {{"class_names", folds[0]->summary.value("class_names", Json::array())}},
                  .scores = {{"samples", samples}}});
    for (const auto& [key, value] : folds[0]->scores.items()) {
      const Json::json_pointer place = Json::json_pointer() / key;
      if (key == "class_names") pool.scores[key] = value;
      if (value.is_number_float()) pool.scores[key] = pooled(folds, place);
      for (size_t i = 0; value.is_array() && key != "class_names" && i < value.size(); ++i)
        pool.scores[key].push_back(pooled(folds, place / i));
    }
  }
  return pools;
}

}  // namespace lockstep
