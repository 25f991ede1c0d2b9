#include "lib/report/run_record.h"

#include <fmt/ranges.h>

#include <cmath>
#include <fstream>
#include <set>

#include "lib/core/error.h"

namespace lockstep {
namespace {

using Scores = Json RunRecord::*;

/// Averages one metric over the folds, weighted by sample count. Returns null if no fold has the metric. The folds'
/// cases differ, so their standard errors add in squares.
Json pooled(const std::vector<const RunRecord*>& folds, Scores which, const Json::json_pointer& place,
            bool is_error = false) {
  double sum = 0;
  double samples = 0;
  for (const RunRecord* fold : folds) {
    const Json& scores = fold->*which;
    if (!scores.contains(place) || !scores.at(place).is_number()) continue;
    sum += std::pow(scores.at(place).get<double>() * scores.value("samples", 1.0), is_error ? 2 : 1);
    samples += scores.value("samples", 1.0);
  }
  return samples > 0 ? Json((is_error ? std::sqrt(sum) : sum) / samples) : Json();
}

Json pool_scores(const std::vector<const RunRecord*>& folds, Scores which) {
  int64_t samples = 0;
  for (const RunRecord* fold : folds) samples += (fold->*which).value("samples", 0);
  Json pool = {{"samples", samples}};
  for (const auto& [key, value] : (folds[0]->*which).items()) {
    const Json::json_pointer place = Json::json_pointer() / key;
    if (key == "class_names") {
      pool[key] = value;
    } else if (value.is_number_float()) {
      pool[key] = pooled(folds, which, place);
      pool["standard_error"][key] =
          pooled(folds, which, Json::json_pointer("/standard_error") / key, /*is_error=*/true);
    } else if (key.starts_with("class_") && value.is_array()) {
      for (size_t i = 0; i < value.size(); ++i) pool[key].push_back(pooled(folds, which, place / i));
    }
  }
  return pool;
}

std::string setting_of(const RunRecord& run, const char* key) {
  return run.settings.contains(key) ? fmt::format("{}", fmt::join(run.settings.at(key).items, ",")) : "";
}

/// Runs of release 089d0d6 do not record the scores of their best checkpoint, but their curves have them.
void find_best(RunRecord& run) {
  const Json best = run.summary.value("best", Json());
  if (!best.is_object() || !best.value("score", Json()).is_string() || !best.value("value", Json()).is_number()) return;
  run.best = best;
  const std::set<std::string> higher{"top1", "top5", "miou", "pixel_accuracy", "dice", "patch_dice", "fscore"};
  run.higher_is_better = run.summary.value("higher_is_better", higher.contains(best["score"]));
  const Json* last = nullptr;
  for (const Json& line : run.metrics) {
    if (line.value("split", "") != "val") continue;
    last = &line;
    if (line.value("step", Json()) == best.value("step", Json())) run.best_scores = line;
  }
  if (last != nullptr && last->value("step", Json()) == best.value("step", Json())) run.best_scores = run.scores;
  if (run.summary.value("best_val", Json()).is_object()) run.best_scores = run.summary["best_val"];
  run.best_scores[best["score"].get<std::string>()] = best["value"];
}

}  // namespace

Json RunRecord::class_names() const {
  for (const Json& names : {summary.value("readable_class_names", Json()), scores.value("class_names", Json()),
                            summary.value("class_names", Json())}) {
    if (names.is_array() && !names.empty()) return names;
  }
  return Json::array();
}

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
  find_best(run);
  run.validation_data = run.summary.value("val_hash", "");
  if (run.validation_data.empty())
    run.validation_data = fmt::format("{} {} {}", setting_of(run, "data.path"), setting_of(run, "data.val_split"),
                                      setting_of(run, "data.fold"));
  return run;
}

std::vector<RunRecord> RunRecord::pool_folds(const std::vector<RunRecord>& runs) {
  std::map<std::string, std::map<std::string, const RunRecord*>> by_recipe;
  for (const RunRecord& run : runs) {
    if (!run.settings.contains("data.fold") || run.settings.at("data.fold").items.empty() || run.scores.empty())
      continue;
    std::string recipe;
    // With loss.class_balance, each fold computes its own class weights.
    const auto balance = run.settings.find("loss.class_balance");
    const bool balances = balance != run.settings.end() && balance->second.items != std::vector<std::string>{"0.0"};
    for (const auto& [key, value] : run.settings) {
      if (balances && key == "loss.class_weights") continue;
      if (key != "data.fold" && key != "data.stage_to") recipe += fmt::format("{}={}\n", key, value.items);
    }
    by_recipe[recipe][run.settings.at("data.fold").items[0]] = &run;
  }
  std::vector<RunRecord> pools;
  for (const auto& [recipe, by_fold] : by_recipe) {
    if (by_fold.size() < 2) continue;
    std::vector<const RunRecord*> folds;
    std::vector<std::string> numbers;
    std::string validation_data;
    for (const auto& [number, fold] : by_fold) {
      folds.push_back(fold);
      numbers.push_back(number);
      validation_data += fold->validation_data + "\n";
    }
    RunRecord& pool = pools.emplace_back(
        RunRecord{.name = fmt::format("folds {} pooled, as in {}", fmt::join(numbers, ", "), folds[0]->name),
                  .summary = {{"class_names", folds[0]->class_names()}},
                  .scores = pool_scores(folds, &RunRecord::scores),
                  .higher_is_better = folds[0]->higher_is_better,
                  .validation_data = validation_data});
    if (std::ranges::any_of(folds, [](const RunRecord* fold) { return fold->best.empty(); })) continue;
    pool.best_scores = pool_scores(folds, &RunRecord::best_scores);
    pool.best = {{"score", folds[0]->best["score"]}};
  }
  return pools;
}

}  // namespace lockstep
