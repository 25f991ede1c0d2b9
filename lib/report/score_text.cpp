#include "lib/report/score_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "lib/core/text.h"

namespace lockstep {

std::string class_name(const Json& names, size_t index) {
  return index < names.size() && names[index].is_string() ? names[index].get<std::string>() : std::to_string(index);
}

std::vector<std::string> format_class_table(const Json& scores) {
  constexpr size_t kMostShown = 30;
  std::vector<std::string> lines;
  const Json errors = scores.value("standard_error", Json::object());
  for (const auto& [metric, error] : errors.items()) {
    if (error.is_number()) lines.push_back(fmt::format("standard error of {}: {:.4f}", metric, error.get<double>()));
  }
  if (!scores.contains("class_f1")) return lines;

  const Json& f1 = scores["class_f1"];
  std::vector<size_t> classes(f1.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::erase_if(classes, [&](size_t label) { return !f1[label].is_number(); });
  if (classes.size() > kMostShown) {
    lines.push_back(fmt::format("the {} of {} classes with the lowest F1:", kMostShown, classes.size()));
    std::ranges::stable_sort(classes, {}, [&](size_t label) { return f1[label].get<double>(); });
    classes.resize(kMostShown);
  }
  const auto shown = [](const Json& value) {
    return value.is_number() ? fmt::format("{:.4f}", value.get<double>()) : "-";
  };
  const auto add = [&](const std::array<std::string, 5>& cells) {
    lines.push_back(fmt::format("{:>9} {:>7} {:>7} {:>13}  {}", cells[0], cells[1], cells[2], cells[3], cells[4]));
  };
  add({"precision", "recall", "F1", "count", "class"});
  const Json names = scores.value("class_names", Json::array());
  for (const size_t label : classes) {
    add({shown(scores["class_precision"][label]), shown(scores["class_recall"][label]), shown(f1[label]),
         format_count(scores["class_count"][label].get<int64_t>()), class_name(names, label)});
  }
  add({shown(scores["macro_precision"]), shown(scores["macro_recall"]), shown(scores["macro_f1"]), "", "(mean)"});
  return lines;
}

}  // namespace lockstep
