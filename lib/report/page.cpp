#include "lib/report/page.h"

#include <fmt/ranges.h>

#include <set>

#include "lib/core/text.h"
#include "lib/report/html.h"
#include "lib/report/metrics_log.h"
#include "lib/report/ranking.h"
#include "lib/report/run_details.h"
#include "lib/report/score_text.h"

namespace lockstep {
namespace {

using Runs = std::vector<RunRecord>;
using html::bar, html::cell, html::figures, html::head, html::Row, html::section, html::table;

constexpr size_t kMostCurves = 7;  // Further runs would repeat the colours.

Row heading(const std::string& corner, const Runs& runs) {
  Row row{escape_markup(corner)};
  for (size_t i = 0; i < runs.size(); ++i) {
    row.push_back(
        runs[i].settings.empty() || i >= kMostCurves
            ? escape_markup(runs[i].name)
            : fmt::format(R"(<span style="color: {}">■</span> {})", series_colour(i), escape_markup(runs[i].name)));
  }
  return row;
}

template <class Cell>
Row row_over(const std::string& title, const Runs& runs, const Cell& of_run) {
  Row row{escape_markup(title)};
  std::ranges::transform(runs, std::back_inserter(row), of_run);
  return row;
}

/// Appends the wanted keys of `object` that `keys` lacks, in order of first appearance.
template <class Filter>
void add_keys(std::vector<std::string>& keys, const Json& object, const Filter& is_wanted) {
  for (const auto& [key, value] : object.items()) {
    if (is_wanted(key, value) && std::ranges::count(keys, key) == 0) keys.push_back(key);
  }
}

std::string overview(const Runs& runs) {
  std::vector<Row> rows{heading("", runs)};
  for (const char* key : {"status", "error", "step", "total_steps", "ranks", "device", "weights_hash"}) {
    if (std::ranges::any_of(runs, [&](const RunRecord& run) { return run.summary.contains(key); }))
      rows.push_back(row_over(key, runs, [&](const RunRecord& run) { return cell(run.summary.value(key, Json())); }));
  }
  rows.push_back(row_over("speed", runs, [](const RunRecord& run) {
    const Json rate = run.summary.value("samples_per_second", Json());
    return rate.is_number() ? format_rate(rate) : cell({});
  }));
  rows.push_back(
      row_over("best step", runs, [](const RunRecord& run) { return cell(run.best.value("step", Json())); }));
  std::vector<std::string> keys;
  for (const RunRecord& run : runs) {
    add_keys(keys, run.scores,
             [](const std::string& key, const Json& value) { return value.is_number() && !key.starts_with("macro_"); });
  }
  for (const auto& [title, scores] : {std::pair{"best val ", &RunRecord::best_scores}, {"val ", &RunRecord::scores}}) {
    for (const std::string& key : keys)
      rows.push_back(
          row_over(title + key, runs, [&](const RunRecord& run) { return cell((run.*scores).value(key, Json())); }));
  }
  return "<p>The rows “best val” are the scores of the best checkpoint, and the rows “val” those of the last "
         "validation.</p>\n" +
         table(rows);
}

std::string curves(const Runs& runs) {
  std::vector<std::string> names{"loss"};
  for (const RunRecord& run : runs) {
    for (const Json& line : run.metrics)
      add_keys(names, line, [](const std::string& key, const Json& value) {
        return value.is_number_float() && key != "lr" &&
               !key.starts_with("persistence_");  // That baseline is constant.
      });
  }
  names.emplace_back("lr");
  std::string charts =
      runs.size() > kMostCurves ? fmt::format("<p>The curves are those of the first {} runs.</p>\n", kMostCurves) : "";
  for (const std::string& name : names) {
    LineChart chart{.title = name, .x_label = "step"};
    for (size_t i = 0; i < std::min(runs.size(), kMostCurves); ++i) {
      for (const std::string split : {"train", "val"}) {
        LineChart::Series series{
            .name = runs.size() > 1 ? runs[i].name + ", " + split : split, .colour = i, .is_dashed = split == "train"};
        for (const Json& line : runs[i].metrics) {
          if (line.value("split", "") == split && line.value(name, Json()).is_number())
            series.points.emplace_back(line.value("step", 0.0), line[name]);
        }
        if (!series.points.empty() && (name != "lr" || split == "train")) chart.series.push_back(std::move(series));
      }
    }
    charts += chart.to_svg();
  }
  return charts;
}

// Classes are matched by name, since the runs may have different classes.
std::string by_class(const Runs& runs) {
  const std::set<std::string> shown_for_each_run{"class_precision", "class_recall", "class_f1", "class_count",
                                                 "class_predicted"};
  std::vector<std::string> scores;
  for (const RunRecord& run : runs) {
    add_keys(scores, run.shown_scores(), [&](const std::string& key, const Json& value) {
      return names_of_list(key).value_or(key) != key && !shown_for_each_run.contains(key) && value.is_array();
    });
  }
  std::string tables;
  for (const std::string& score : scores) {
    Json values = Json::object();
    double most = 1;
    for (const RunRecord& run : runs) {
      const Json names =
          score.starts_with("class_") ? run.class_names() : run.shown_scores().value("channel_names", Json::array());
      for (size_t i = 0; const Json& value : run.shown_scores().value(score, Json::array())) {
        values[class_name(names, i)][run.name] = value;
        if (value.is_number()) most = std::max(most, value.get<double>());
        ++i;
      }
    }
    std::vector<Row> rows{heading(score, runs)};
    for (const auto& of_class : values.items()) {
      rows.push_back(row_over(of_class.key(), runs, [&](const RunRecord& run) {
        const Json value = of_class.value().value(run.name, Json());
        return value.is_number() ? bar(cell(value), value.get<double>() / most) : cell({});
      }));
    }
    tables += table(rows);
  }
  return tables.empty() ? "" : "<p>These are the scores of each run's best checkpoint.</p>\n" + tables;
}

std::string time_spent(const Runs& runs) {
  std::vector<std::string> parts;
  const auto seconds_of = [](const RunRecord& run) { return run.summary.value("seconds", Json::object()); };
  for (const RunRecord& run : runs)
    add_keys(parts, seconds_of(run), [](const std::string& /*key*/, const Json& value) { return value.is_number(); });
  std::vector<Row> rows{heading("on rank 0", runs)};
  for (const std::string& part : parts) {
    rows.push_back(row_over(part, runs, [&](const RunRecord& run) {
      double total = 1e-9;
      for (const std::string& each : parts) total += seconds_of(run).value(each, 0.0);
      const double seconds = seconds_of(run).value(part, 0.0);
      return bar(fmt::format("{}, {:.0f}%", format_duration(seconds), 100 * seconds / total), seconds / total);
    }));
  }
  return table(rows);
}

std::string scaling(const std::vector<Scaling>& models) {
  std::string markup;
  for (const Scaling& model : models) {
    std::vector<Row> rows = model.table();
    for (Row& row : rows) std::ranges::transform(row, row.begin(), escape_markup);
    markup += fmt::format("<h3>{}</h3>{}", escape_markup(model.model), table(rows));
    if (!model.differing_settings.empty())
      markup += fmt::format("<p>The rows differ in {}.</p>",
                            escape_markup(fmt::format("{}", fmt::join(model.differing_settings, ", "))));
  }
  return markup + efficiency_chart(models).to_svg();
}

std::string settings(const Runs& runs) {
  std::set<std::string> keys;
  for (const RunRecord& run : runs) {
    for (const auto& [key, value] : run.settings) keys.insert(key);
  }
  std::vector<Row> all{heading("", runs)};
  std::vector<Row> differing = all;
  for (const std::string& key : keys) {
    const Row& row = all.emplace_back(row_over(key, runs, [&](const RunRecord& run) {
      return run.settings.contains(key) ? escape_markup(fmt::format("{}", fmt::join(run.settings.at(key).items, ", ")))
                                        : cell({});
    }));
    if (std::count(row.begin() + 1, row.end(), row[1]) < std::ssize(runs)) differing.push_back(row);
  }
  return runs.empty() ? ""
                      : table(differing) + "<details><summary>All settings</summary>" + table(all) + "</details>\n";
}

}  // namespace

std::string make_page(const Runs& given, const std::vector<Scaling>& scalings) {
  Runs runs = given;
  const Runs pools = RunRecord::pool_folds(given);
  if (runs.size() > kMostCurves) runs = in_order_of_rank(given);
  Runs with_pools = runs;
  with_pools.insert(with_pools.end(), pools.begin(), pools.end());
  return head("Lockstep report") + section("Ranking", ranking_tables(with_pools)) +
         section("Runs", runs.empty() ? "" : overview(with_pools)) + section("Curves", curves(runs)) +
         section("By class", by_class(with_pools)) + section("Mistakes", run_details(in_order_of_rank(runs))) +
         section("Where the time went", time_spent(runs)) + section("Scaling", scaling(scalings)) +
         section("Settings", settings(runs)) + "</html>\n";
}

std::string make_gallery_page(const std::string& title, const std::vector<Gallery>& galleries) {
  std::string markup = head(title);
  for (const Gallery& gallery : galleries)
    markup += section(escape_markup(gallery.title).c_str(), figures(gallery.pictures));
  return markup + "</html>\n";
}

}  // namespace lockstep
