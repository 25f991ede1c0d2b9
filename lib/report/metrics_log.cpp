#include "lib/report/metrics_log.h"

#include <fmt/ranges.h>

#include <fstream>

namespace lockstep {
namespace {

Path without_lines_after(Path path, int64_t step, bool owes_validation) {
  std::ifstream in(path);
  if (!in) return path;
  std::string kept;
  for (std::string text; std::getline(in, text);) {
    const Json line = parse_json_or_null(text);  // A kill can cut the last line short.
    if (!line.is_object()) continue;
    const int64_t last = owes_validation && line.value("split", "") == "val" ? step - 1 : step;
    if (line.value("step", int64_t{0}) <= last) kept += text + "\n";
  }
  write_atomically(path, kept);
  return path;
}

}  // namespace

MetricsLog::MetricsLog(const Path& lines, const Path& tensorboard, int64_t step, bool owes_validation)
    : lines_(without_lines_after(lines, step, owes_validation), File::Mode::append), events_(tensorboard, step + 1) {}

void MetricsLog::add(const Json& line) {
  lines_.write(bytes_of(to_text(line) + "\n"));
  const std::string split = line.at("split");
  for (const auto& [name, value] : line.items()) {
    if (value.is_number_float()) events_.add_scalar(fmt::format("{}/{}", split, name), value, line.at("step"));
  }
}

void MetricsLog::add_by_class(const Json& line) {
  constexpr size_t kMostClasses = 1000;
  for (const auto& [key, values] : line.items()) {
    const auto names_key = names_of_list(key);
    if (!names_key || !values.is_array()) continue;
    const Json names = line.value(*names_key, Json::array());
    for (size_t i = 0; i < std::min(values.size(), kMostClasses); ++i) {
      if (!values[i].is_number_float()) continue;
      const std::string name = i < names.size() ? names[i].get<std::string>() : std::to_string(i);
      events_.add_scalar(fmt::format("{}/{}/{}", line.at("split").get<std::string>(), key, name), values[i],
                         line.at("step"));
    }
  }
}

std::optional<std::string> names_of_list(const std::string& key) {
  for (const std::string prefix : {"class_", "channel_"}) {
    if (key.starts_with(prefix)) return prefix + "names";
  }
  return std::nullopt;
}

std::string format_scores(const Json& scores) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : scores.items()) {
    if (value.is_number_float()) parts.push_back(fmt::format("{} {:.4f}", name, value.get<double>()));
  }
  return fmt::format("{}", fmt::join(parts, "  "));
}

namespace {

/// The values of bands and channels are in the data's own units, which may be tiny.
std::string format_detail(double value, const std::string& key) {
  return (key.starts_with("band_") || key.starts_with("channel_")) && std::abs(value) < 1
             ? fmt::format("{:.4g}", value)
             : fmt::format("{:.3f}", value);
}

}  // namespace

std::vector<std::string> format_details(const Json& scores, const Json& attributes) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : scores.items()) {
    if (value.is_string()) lines.push_back(fmt::format("{}: {}", key, value.get<std::string>()));
    const std::string names_key = names_of_list(key).value_or("");
    if (!value.is_array() || key == names_key) continue;
    if (key.starts_with("channel_") && value.size() == 1) continue;  // It would repeat the metric.
    const bool by_class = !names_key.empty();
    const Json names = scores.value(names_key, attributes.value(names_key, Json::array()));
    std::vector<std::string> parts;
    for (size_t i = 0; i < value.size(); ++i) {
      const std::string name = i < names.size() ? names[i].get<std::string>() : fmt::format("{}:", i);
      parts.push_back((by_class ? name + " " : "") + (value[i].is_number() ? format_detail(value[i], key) : "-"));
    }
    lines.push_back(fmt::format("{}: {}", key, fmt::join(parts, ", ")));
  }
  return lines;
}

}  // namespace lockstep
