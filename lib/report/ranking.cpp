#include "lib/report/ranking.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "lib/core/text.h"
#include "lib/report/html.h"

namespace lockstep {
namespace {

constexpr double kErrorsIn95Percent = 1.96;

struct Standing {
  const RunRecord* run = nullptr;
  double value = 0;
  std::optional<double> error;  // The standard error over the choice of validation samples.
};

struct Group {
  std::string metric;
  bool higher_is_better = true;
  std::vector<Standing> standings;

  /// Returns nothing if a standard error is not known.
  std::optional<bool> is_within_error(const Standing& other) const {
    const Standing& winner = standings.front();
    if (!winner.error || !other.error) return std::nullopt;
    return std::abs(winner.value - other.value) <= kErrorsIn95Percent * std::hypot(*winner.error, *other.error);
  }
};

std::optional<double> standard_error_of(const Json& scores, const std::string& metric) {
  if (const Json error = scores.value("standard_error", Json::object()).value(metric, Json()); error.is_number())
    return error.get<double>();
  // That of an accuracy follows from its value.
  const double samples = scores.value("samples", 0.0);
  if ((metric != "top1" && metric != "top5") || samples < 2) return std::nullopt;
  const double value = scores[metric];
  return std::sqrt(value * (1 - value) / (samples - 1));
}

/// The first run of a group decides its metric.
std::vector<Group> rank(const std::vector<RunRecord>& runs) {
  std::vector<Group> groups;
  for (const RunRecord& run : runs) {
    if (run.best.empty()) continue;
    auto group = std::ranges::find_if(groups, [&](const Group& each) {
      return each.standings.front().run->validation_data == run.validation_data &&
             run.best_scores.value(each.metric, Json()).is_number();
    });
    if (group == groups.end()) {
      if (!run.best_scores.value(run.best["score"].get<std::string>(), Json()).is_number()) continue;
      group = groups.insert(groups.end(), {run.best["score"], run.higher_is_better});
    }
    group->standings.push_back(
        {&run, run.best_scores[group->metric], standard_error_of(run.best_scores, group->metric)});
  }
  for (Group& group : groups)
    std::ranges::stable_sort(group.standings, {},
                             [&](const Standing& each) { return group.higher_is_better ? -each.value : each.value; });
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) {
    const bool is_of_pools = group.standings.front().run->settings.empty();
    return std::pair(is_of_pools, group.standings.size());
  });
  return groups;
}

std::string verdict_on(const Group& group) {
  const Standing& winner = group.standings[0];
  const std::string samples = format_count(winner.run->best_scores.value("samples", int64_t{0}), "validation sample");
  const std::string opening = fmt::format("{} has the best {}, {:.4f}", winner.run->name, group.metric, winner.value);
  if (winner.value == group.standings[1].value)
    return fmt::format("{}, and so has {}.", opening, group.standings[1].run->name);
  const std::optional<bool> is_close = group.is_within_error(group.standings[1]);
  const std::string lead = fmt::format("its lead of {:.4f} over {}", std::abs(winner.value - group.standings[1].value),
                                       group.standings[1].run->name);
  if (!is_close) return fmt::format("{}; the sampling error of {} is not known.", opening, lead);
  if (!*is_close) return fmt::format("{}, and {} is beyond the sampling error of {}.", opening, lead, samples);
  const auto others = std::count_if(group.standings.begin() + 2, group.standings.end(),
                                    [&](const Standing& other) { return group.is_within_error(other) == true; });
  return fmt::format("{}, but {} is within the sampling error of {}{}.", opening, lead, samples,
                     others > 0 ? fmt::format(", as is its lead over {}", format_count(others, "more run")) : "");
}

std::string table_of(const Group& group) {
  const std::string metric = escape_markup(group.metric);
  std::vector<html::Row> rows{
      {"rank", "run", "best " + metric, "95 % interval", "at step", "last " + metric, "against the winner"}};
  const bool is_contest = group.standings.size() > 1;
  for (const Standing& each : group.standings) {
    const std::optional<bool> is_close = group.is_within_error(each);
    std::string remark = is_close.value_or(false) ? "within sampling error" : "worse";
    if (rows.size() == 1) remark = is_contest ? R"(<span class="winner">★ winner</span>)" : "";
    if (const std::string status = each.run->summary.value("status", "finished"); status != "finished")
      remark += escape_markup(fmt::format(" (the run's status is {})", status));
    rows.push_back({fmt::format("{}.", rows.size()), escape_markup(each.run->name), html::cell(each.value),
                    each.error ? fmt::format("± {:.4f}", kErrorsIn95Percent * *each.error) : html::cell({}),
                    html::cell(each.run->best.value("step", Json())),
                    html::cell(each.run->scores.value(group.metric, Json())), remark});
  }
  return (is_contest ? fmt::format("<p>{}</p>\n", escape_markup(verdict_on(group))) : "") + html::table(rows, "text");
}

}  // namespace

std::vector<RunRecord> in_order_of_rank(const std::vector<RunRecord>& runs) {
  std::vector<RunRecord> ordered;
  std::vector<bool> is_ranked(runs.size());
  for (const Group& group : rank(runs)) {
    for (const Standing& each : group.standings) {
      ordered.push_back(*each.run);
      is_ranked[each.run - runs.data()] = true;
    }
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!is_ranked[i]) ordered.push_back(runs[i]);
  }
  return ordered;
}

std::string ranking_tables(const std::vector<RunRecord>& runs) {
  const std::vector<Group> groups = rank(runs);
  std::string markup;
  if (groups.size() > 1)
    markup += "<p>Each table is for one validation set. Scores in different tables cannot be compared.</p>\n";
  for (const Group& group : groups) markup += table_of(group);
  for (const RunRecord& run : runs) {
    if (run.best.empty() && !run.settings.empty())
      markup += fmt::format("<p>{} has no best checkpoint, and is not ranked.</p>\n", escape_markup(run.name));
  }
  return markup;
}

std::vector<std::string> ranking_verdicts(const std::vector<RunRecord>& runs) {
  std::vector<std::string> verdicts;
  for (const Group& group : rank(runs)) {
    if (group.standings.size() > 1) verdicts.push_back(verdict_on(group));
  }
  return verdicts;
}

}  // namespace lockstep
