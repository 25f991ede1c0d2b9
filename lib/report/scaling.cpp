#include "lib/report/scaling.h"

#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

std::vector<std::string> find_differing_settings(const std::vector<Scaling::Row>& rows) {
  const Json first = rows.front().details.value("settings", Json::object());
  if (!first.is_object()) return {};  // Another program may have written that entry.
  std::set<std::string> keys;
  for (const Scaling::Row& row : rows) {
    const Json settings = row.details.value("settings", Json::object());
    for (const auto& [key, value] : settings.items()) {
      if (first.value(key, value) != value) keys.insert(key);
    }
  }
  keys.erase(keys.contains("train.global_batch") ? "train.global_batch" : "train.micro_batch");
  return {keys.begin(), keys.end()};
}

}  // namespace

std::vector<Scaling> Scaling::read(const Path& path) {
  const Json results = read_json(path);
  std::vector<Scaling> models;
  for (const auto& [model, section] : results.items()) {
    if (!section.is_object() || model == "collectives") continue;
    Scaling scaling{model};
    for (const auto& [key, rate] : section.items()) {
      const auto ranks = key.starts_with("perf") ? parse_integer(key.substr(4)) : std::nullopt;
      if (ranks.value_or(0) < 1 || !rate.is_number()) continue;
      const Json details = section.value("details" + key.substr(4), Json());
      scaling.rows.push_back({.ranks = ranks.value_or(0),
                              .samples_per_second = rate,
                              .details = details.is_object() ? details : Json::object()});
    }
    if (scaling.rows.empty()) continue;
    std::ranges::sort(scaling.rows, {}, &Row::ranks);
    const auto a_rank = [](const Row& row) { return row.samples_per_second / static_cast<double>(row.ranks); };
    for (Row& row : scaling.rows) row.efficiency = a_rank(row) / a_rank(scaling.rows.front());
    scaling.differing_settings = find_differing_settings(scaling.rows);
    models.push_back(std::move(scaling));
  }
  if (models.empty()) bad_input("{} holds no results of trainer bench", path.string());
  return models;
}

std::vector<std::vector<std::string>> Scaling::table() const {
  std::vector<std::vector<std::string>> lines{{"ranks", "hosts", "global batch", "samples/s", "efficiency", "limit"}};
  for (const Row& row : rows) {
    const auto detail = [&](const char* pointer) {
      const Json::json_pointer place(pointer);
      const Json value = row.details.contains(place) ? row.details.at(place) : Json("-");
      return value.is_string() ? value.get<std::string>() : to_text(value);
    };
    lines.push_back({std::to_string(row.ranks), detail("/system/hosts"), detail("/settings/train.global_batch"),
                     fmt::format("{:.2f}", row.samples_per_second), fmt::format("{:.1f}%", 100 * row.efficiency),
                     detail("/limit")});
  }
  return lines;
}

LineChart efficiency_chart(const std::vector<Scaling>& models) {
  LineChart chart{.title = "Measured efficiency, %", .x_label = "ranks", .x_doubles = true, .y_from_zero = true};
  for (const Scaling& scaling : models) {
    LineChart::Series series{.name = scaling.model, .colour = chart.series.size()};
    for (const Scaling::Row& row : scaling.rows) series.points.emplace_back(row.ranks, 100 * row.efficiency);
    chart.series.push_back(std::move(series));
  }
  return chart;
}

}  // namespace lockstep
