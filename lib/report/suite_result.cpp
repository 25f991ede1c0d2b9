#include "lib/report/suite_result.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

constexpr const char* kVersionKey = "lockstep_suite";
constexpr int kVersion = 1;

Json json_of(const Measured& measured) {
  return {{"median", measured.median()}, {"spread", measured.spread()}, {"values", measured.values}};
}

/// A baseline may have been edited to state the figures that a contract asks for, so its median counts, not its values.
Measured parse_measured(const Json& json) {
  Measured measured{json.value("values", std::vector<double>())};
  const double median = json.at("median");
  if (median < 0) bad_input("a median is {}", median);
  return measured.median() == median && !measured.values.empty() ? measured : Measured{{median}};
}

bool have_one_size(const SuiteResult& one, const SuiteResult& other) {
  return one.system.at("ranks") == other.system.at("ranks") && one.system.at("hosts") == other.system.at("hosts");
}

}  // namespace

double Measured::median() const {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  return sorted.empty() ? 0 : (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double Measured::spread() const {
  return median() > 0 ? (std::ranges::max(values) - std::ranges::min(values)) / median() : 0;
}

double SuiteFigure::typical_node() const {
  Measured medians;
  for (const auto& [node, measured] : by_node) medians.values.push_back(measured.median());
  return medians.median();
}

std::string SuiteFigure::format(double value) const {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  size_t prefix = 0;
  for (; (unit == "FLOP/s" || unit == "B/s") && value >= 1000 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return fmt::format("{} {}{}", value >= 1000 ? format_count(std::llround(value)) : fmt::format("{:.4g}", value),
                     kPrefixes.at(prefix), unit);
}

bool SuiteResult::is_in(const Json& json) { return json.is_object() && json.contains(kVersionKey); }

SuiteResult SuiteResult::parse(const Json& json, const std::string& where) try {
  if (!is_in(json)) bad_input("{} is not from trainer bench suite --output", where);
  if (json.at(kVersionKey) != kVersion)
    bad_input("{} has version {}, but this trainer reads version {}", where, to_text(json.at(kVersionKey)), kVersion);
  SuiteResult result{json.at("system"), json.at("settings"), json.at("date"), json.at("seconds"), {},
                     json.at("energy"), json.at("wrong"),    json.at("notes")};
  for (const char* key : {"ranks", "hosts"}) result.system.at(key).get<int64_t>();
  for (const auto& [name, entry] : json.at("figures").items()) {
    SuiteFigure& figure = result.figure(name, entry.at("unit"));
    with_context(fmt::format("{}: {}", where, name), [&, &of_figure = entry] {
      figure.of_job = parse_measured(of_figure.at("job"));
      for (const auto& [node, measured] : of_figure.at("nodes").items())
        figure.by_node[node] = parse_measured(measured);
    });
  }
  if (result.figures.empty()) bad_input("{} has no figures", where);
  if (const Json& compared = json.at("baseline"); !compared.is_null()) {
    result.baseline = compared.at("file");
    result.tolerance = compared.at("tolerance");
    for (const Json& each : compared.at("shortfalls"))
      result.shortfalls.push_back({each.at("figure"),
                                   each.at("node").is_null() ? "" : each.at("node").get<std::string>(),
                                   each.at("value"), each.at("baseline")});
  }
  return result;
} catch (const Json::exception& error) {
  bad_input("{} is not a complete result of trainer bench suite ({})", where, error.what());
}

Json SuiteResult::to_json() const {
  Json json = {{kVersionKey, kVersion}, {"passed", has_passed()}, {"verdict", verdict()}, {"date", date},
               {"seconds", seconds},    {"system", system},       {"settings", settings}, {"wrong", wrong},
               {"notes", notes},        {"baseline", nullptr},    {"energy", energy}};
  for (const SuiteFigure& each : figures) {
    Json nodes = Json::object();
    for (const auto& [node, measured] : each.by_node) nodes[node] = json_of(measured);
    json["figures"][each.name] = {{"unit", each.unit}, {"job", json_of(each.of_job)}, {"nodes", nodes}};
  }
  if (baseline.empty()) return json;
  json["baseline"] = {{"file", baseline}, {"tolerance", tolerance}, {"shortfalls", Json::array()}};
  for (const auto& [name, node, value, expected] : shortfalls) {
    json["baseline"]["shortfalls"].push_back(
        {{"figure", name}, {"node", node.empty() ? Json() : Json(node)}, {"value", value}, {"baseline", expected}});
  }
  return json;
}

SuiteFigure& SuiteResult::figure(const std::string& name, const std::string& unit) {
  const auto found = std::ranges::find(figures, name, &SuiteFigure::name);
  return found != figures.end() ? *found : figures.emplace_back(SuiteFigure{name, unit});
}

const SuiteFigure* SuiteResult::find(const std::string& name) const {
  const auto found = std::ranges::find(figures, name, &SuiteFigure::name);
  return found != figures.end() ? &*found : nullptr;
}

std::vector<Shortfall> SuiteResult::compare_with(const SuiteResult& other) const {
  std::vector<Shortfall> found;
  for (const SuiteFigure& own : figures) {
    const SuiteFigure* const theirs = other.find(own.name);
    if (theirs == nullptr) continue;
    const auto compare = [&](const std::string& node, double value, double expected) {
      if (value < (1 - tolerance) * expected) found.push_back({own.name, node, value, expected});
    };
    if (have_one_size(*this, other)) compare("", own.of_job.median(), theirs->of_job.median());
    const double typical = theirs->typical_node();
    for (const auto& [node, measured] : own.by_node)
      compare(node, measured.median(), theirs->by_node.contains(node) ? theirs->by_node.at(node).median() : typical);
  }
  return found;
}

std::vector<std::string> SuiteResult::differences_from(const SuiteResult& other) const {
  std::vector<std::string> lines;
  if (!have_one_size(*this, other)) {
    lines.push_back(fmt::format("the baseline had {} on {}, so only the figures of single nodes are compared",
                                format_count(other.system.at("ranks"), "rank"),
                                format_count(other.system.at("hosts"), "node")));
  }
  if (settings != other.settings) lines.push_back(fmt::format("the baseline had other settings: {}", other.settings));
  for (const SuiteFigure& each : other.figures) {
    if (find(each.name) == nullptr)
      lines.push_back(fmt::format("this job cannot measure the baseline's {}", each.name));
  }
  for (const SuiteFigure& each : figures) {
    if (other.find(each.name) == nullptr) lines.push_back(fmt::format("the baseline has no {}", each.name));
  }
  return lines;
}

std::vector<Shortfall> SuiteResult::slow_nodes(double share) const {
  std::vector<Shortfall> found;
  for (const SuiteFigure& each : figures) {
    const double typical = each.typical_node();
    for (const auto& [node, measured] : each.by_node) {
      if (measured.median() < (1 - share) * typical) found.push_back({each.name, node, measured.median(), typical});
    }
  }
  return found;
}

std::string SuiteResult::describe(const Shortfall& shortfall, std::string_view whose) const {
  const auto& [name, node, value, expected] = shortfall;
  const SuiteFigure units{.unit = find(name) != nullptr ? find(name)->unit : ""};
  return fmt::format("{} {} is {}, which is {:.0f}% below {} {}", name,
                     node.empty() ? "of the whole job" : "on " + node, units.format(value),
                     100 * (1 - value / expected), whose, units.format(expected));
}

std::string SuiteResult::verdict() const {
  if (!wrong.empty()) return "FAILED: some results are wrong";
  if (baseline.empty()) return "passed: all results are correct; there is no baseline to compare the figures with";
  if (shortfalls.empty())
    return fmt::format("passed: all results are correct, and no figure is more than {:g}% below the baseline",
                       100 * tolerance);
  return fmt::format("FAILED: {} more than {:g}% below the baseline", format_count(std::ssize(shortfalls), "figure"),
                     100 * tolerance);
}

}  // namespace lockstep
