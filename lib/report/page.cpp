#include "lib/report/page.h"

#include <fmt/ranges.h>

#include <set>

#include "lib/core/text.h"

namespace lockstep {
namespace {

using Runs = std::vector<RunRecord>;
using Row = std::vector<std::string>;  // The HTML of each cell.

constexpr const char* kStyle = R"(
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.45 sans-serif; color: #222; background: white; max-width: 1480px; margin: 2em auto; padding: 0 1em }
h2 { border-bottom: 1px solid #ccc; margin-top: 1.6em }
.wide { overflow: auto; max-height: 40em; margin-bottom: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #eee; white-space: pre }
th:first-child, td:first-child { text-align: left }
.bar { display: block; min-width: 7em; background: linear-gradient(to right, #cfe4f3 var(--share), white 0) }
svg { max-width: 100%; height: auto; vertical-align: top }
figure { display: inline-block; margin: 0 1em 1em 0; vertical-align: top }
figure img { height: 200px; max-width: 100%; object-fit: contain; margin-right: 3px }
figcaption { width: 0; min-width: 100%; overflow-wrap: anywhere; color: #555 }
</style>)";

std::string head(const std::string& title) {
  return fmt::format("<!DOCTYPE html><html lang=\"en\"><meta charset=\"utf-8\"><title>{0}</title>{1}<h1>{0}</h1>\n",
                     escape_markup(title), kStyle);
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - first);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= static_cast<uint8_t>(bytes[first + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::string cell(const Json& value) {
  if (value.is_null()) return "–";
  if (value.is_number_integer()) return format_count(value.get<int64_t>());
  return value.is_number() ? fmt::format("{:.4f}", value.get<double>())
                           : escape_markup(value.is_string() ? value.get<std::string>() : to_text(value));
}

std::string bar(const std::string& markup, double share) {
  return fmt::format(R"(<span class="bar" style="--share: {:.0f}%">{}</span>)", 100 * share, markup);
}

/// The first row is the heading.
std::string table(const std::vector<Row>& rows) {
  if (rows.size() < 2) return "";
  std::string markup = fmt::format(R"(<div class="wide"><table><tr><th>{}</tr>)", fmt::join(rows[0], "<th>"));
  for (size_t i = 1; i < rows.size(); ++i) markup += fmt::format("\n<tr><td>{}</tr>", fmt::join(rows[i], "<td>"));
  return markup + "</table></div>\n";
}

Row heading(const std::string& corner, const Runs& runs) {
  Row row{escape_markup(corner)};
  for (size_t i = 0; i < runs.size(); ++i) {
    row.push_back(runs[i].settings.empty() ? escape_markup(runs[i].name)
                                           : fmt::format(R"(<span style="color: {}">■</span> {})", series_colour(i),
                                                         escape_markup(runs[i].name)));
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

std::string section(const char* title, const std::string& body) {
  return body.empty() ? "" : fmt::format("<h2>{}</h2>\n{}", title, body);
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
  std::vector<std::string> scores;
  for (const RunRecord& run : runs)
    add_keys(scores, run.scores, [](const std::string& /*key*/, const Json& value) { return value.is_number(); });
  for (const std::string& key : scores)
    rows.push_back(
        row_over("val " + key, runs, [&](const RunRecord& run) { return cell(run.scores.value(key, Json())); }));
  return table(rows);
}

std::string curves(const Runs& runs) {
  std::vector<std::string> names{"loss"};
  for (const RunRecord& run : runs) {
    for (const Json& line : run.metrics)
      add_keys(names, line,
               [](const std::string& key, const Json& value) { return value.is_number_float() && key != "lr"; });
  }
  names.emplace_back("lr");
  std::string charts;
  for (const std::string& name : names) {
    LineChart chart{.title = name, .x_label = "step"};
    for (size_t i = 0; i < runs.size(); ++i) {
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
  std::vector<std::string> scores;
  for (const RunRecord& run : runs) {
    add_keys(scores, run.scores, [](const std::string& key, const Json& value) {
      return key.starts_with("class_") && key != "class_names" && value.is_array();
    });
  }
  std::string tables;
  for (const std::string& score : scores) {
    Json values = Json::object();
    double most = 1;
    for (const RunRecord& run : runs) {
      const Json names = run.scores.value("class_names", run.summary.value("class_names", Json::array()));
      for (size_t i = 0; const Json& value : run.scores.value(score, Json::array())) {
        values[i < names.size() ? names[i].get<std::string>() : std::to_string(i)][run.name] = value;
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
  return tables;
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

std::string figures(const std::vector<RunRecord::Picture>& pictures) {
  std::string markup;
  for (const auto& [pngs, caption] : pictures) {
    markup += "<figure>";
    for (const std::string& png : pngs)
      markup += fmt::format(R"(<img alt="{}" src="data:image/png;base64,{}">)", escape_markup(caption), base64(png));
    markup += fmt::format("<figcaption>{}</figcaption></figure>\n", escape_markup(caption));
  }
  return markup;
}

std::string pictures(const Runs& runs) {
  std::string markup;
  for (const RunRecord& run : runs) {
    if (run.pictures.empty() && run.why_no_pictures.empty()) continue;
    markup += fmt::format("<h3>{}</h3>\n", escape_markup(run.name));
    if (run.pictures.empty()) markup += fmt::format("<p>No pictures: {}</p>\n", escape_markup(run.why_no_pictures));
    markup += figures(run.pictures);
  }
  return markup;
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

std::string make_page(const Runs& runs, const std::vector<Scaling>& scalings) {
  Runs with_pools = runs;
  std::ranges::move(RunRecord::pool_folds(runs), std::back_inserter(with_pools));
  return head("Lockstep report") + section("Runs", runs.empty() ? "" : overview(with_pools)) +
         section("Curves", curves(runs)) + section("By class", by_class(with_pools)) +
         section("Where the time went", time_spent(runs)) + section("Scaling", scaling(scalings)) +
         section("Predictions", pictures(runs)) + section("Settings", settings(runs)) + "</html>\n";
}

std::string make_gallery_page(const std::string& title, const std::vector<Gallery>& galleries) {
  std::string markup = head(title);
  for (const Gallery& gallery : galleries)
    markup += section(escape_markup(gallery.title).c_str(), figures(gallery.pictures));
  return markup + "</html>\n";
}

}  // namespace lockstep
