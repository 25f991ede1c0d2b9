#include "lib/report/suite_page.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/text.h"
#include "lib/report/html.h"

namespace lockstep {
namespace {

using html::Row;

constexpr const char* kStyle = R"(<style>
body { max-width: 62em }
.wide { max-height: none }
.text td { white-space: normal }
.verdict { font-size: 1.2em; font-weight: bold; border: 2px solid; padding: .5em }
.signatures span { display: inline-block; width: 28%; margin: 4em 4% 0 0; border-top: 1px solid }
@page { margin: 15mm }
@media print {
  body { font-size: 9pt; margin: 0 }
  .wide { overflow: visible }
  tr, .signatures { break-inside: avoid }
  h2 { break-after: avoid }
  article + article { break-before: page }
}
</style>)";

std::string list_of(const std::vector<std::string>& lines) {
  std::string items;
  for (const std::string& line : lines) items += "<li>" + escape_markup(line) + "</li>\n";
  return items.empty() ? "" : "<ul>" + items + "</ul>\n";
}

std::string with_spread(const SuiteResult& result, const SuiteFigure& figure, const std::string& node) {
  const Measured& measured = node.empty() ? figure.of_job : figure.by_node.at(node);
  const std::string text =
      escape_markup(fmt::format("{} ({:.0f}%)", figure.format(measured.median()), 100 * measured.spread()));
  const bool falls_short = std::ranges::any_of(
      result.shortfalls, [&](const Shortfall& each) { return each.figure == figure.name && each.node == node; });
  return falls_short ? "<b>! " + text + "</b>" : text;
}

std::string figures_of_job(const SuiteResult& result) {
  std::vector<Row> rows{{"Figure", "Repeats", "Whole job", "Typical node", "Slowest node", ""}};
  for (const SuiteFigure& figure : result.figures) {
    Row& row = rows.emplace_back(
        Row{escape_markup(figure.name), std::to_string(figure.of_job.values.size()), with_spread(result, figure, "")});
    const auto slowest =
        std::ranges::min_element(figure.by_node, {}, [](const auto& node) { return node.second.median(); });
    if (slowest != figure.by_node.end())
      row.insert(row.end(), {escape_markup(figure.format(figure.typical_node())),
                             with_spread(result, figure, slowest->first), escape_markup(slowest->first)});
    row.resize(rows[0].size());
  }
  return "<p>Each figure is the median of its repeats. In brackets is their range, as a share of the median.</p>" +
         html::table(rows);
}

/// A few figures go into each table, so that it fits the paper.
std::string figures_of_nodes(const SuiteResult& result) {
  constexpr size_t kColumns = 4;
  std::vector<const SuiteFigure*> figures;
  for (const SuiteFigure& figure : result.figures) {
    if (figure.by_node.size() > 1) figures.push_back(&figure);
  }
  std::string markup;
  for (size_t first = 0; first < figures.size(); first += kColumns) {
    const auto some = std::span(figures).subspan(first, std::min(kColumns, figures.size() - first));
    std::vector<Row> rows{{"Node"}};
    for (const SuiteFigure* figure : some) rows[0].push_back(escape_markup(figure->name));
    for (const auto& [node, measured] : some[0]->by_node) {
      Row& row = rows.emplace_back(Row{escape_markup(node)});
      for (const SuiteFigure* figure : some)
        row.push_back(figure->by_node.contains(node) ? with_spread(result, *figure, node) : "");
    }
    markup += html::table(rows);
  }
  return markup;
}

std::string energy(const SuiteResult& result) {
  std::vector<Row> rows{{"Training", "Joules a sample", "Source"}};
  for (const auto& [family, entry] : result.energy.items()) {
    const auto field = [&, &of = entry](const char* key) { return of.contains(key) ? of[key] : Json(); };
    std::vector<std::string> sources;
    for (const Json& source : field("sources")) sources.push_back(html::cell(source));
    if (!field("reason").is_null()) sources.push_back(html::cell(field("reason")));
    rows.push_back(
        {escape_markup(family), html::cell(field("joules_per_sample")), fmt::format("{}", fmt::join(sources, "; "))});
  }
  return html::table(rows, "text");
}

std::string system(const SuiteResult& result) {
  std::vector<Row> rows{{"date", escape_markup(result.date)}, {"duration", format_duration(result.seconds)}};
  for (const auto& [key, value] : result.system.items()) {
    if (!value.is_null()) rows.push_back({escape_markup(key), html::cell(value)});
  }
  if (!result.settings.empty())
    rows.push_back({"settings", escape_markup(fmt::format("{}", fmt::join(result.settings, " ")))});
  if (!result.baseline.empty()) rows.push_back({"baseline", escape_markup(result.baseline)});
  return html::table(rows, "text");
}

}  // namespace

std::string make_suite_page(const std::vector<SuiteResult>& results) {
  std::string page = html::head("Lockstep acceptance report") + kStyle;
  for (const SuiteResult& result : results) {
    std::vector<std::string> findings = result.wrong;
    for (const Shortfall& each : result.shortfalls) findings.push_back(result.describe(each, "the baseline's"));
    page += fmt::format(R"(<article><p class="verdict">{}</p>)", escape_markup(result.verdict())) + list_of(findings) +
            html::section("Figures", figures_of_job(result)) + html::section("Notes", list_of(result.notes)) +
            html::section("Energy", energy(result)) + html::section("System", system(result)) +
            R"(<p class="signatures"><span>Name</span><span>Date</span><span>Signature</span></p>)" +
            html::section("Nodes", figures_of_nodes(result)) + "</article>\n";
  }
  return page + "</html>\n";
}

}  // namespace lockstep
