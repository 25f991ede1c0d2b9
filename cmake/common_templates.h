// Part of the precompiled headers. Nothing calls this function. It makes the compiler instantiate the templates that
// most source files use once, instead of once for each file.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace lockstep::precompiled {

template <class T>
void use_containers(const T& value) {
  std::vector<T> list(2), filled(2, value), listed{value};
  list = filled;
  list.push_back(value);
  list.push_back(T(value));
  list.insert(list.end(), listed.begin(), listed.end());
  list.resize(1);
  list.reserve(2);
  std::optional<T> optional = value;
  optional = value;
  std::map<std::string, T> map;
  map[std::string()] = map.at({});
  const auto copy = map;
}

template <class T>
void use_formats(const T& value) {
  use_containers(value);
  const std::vector<T> list;
  (void)fmt::format("{} {} {}", value, list, fmt::join(list, ""));
  nlohmann::ordered_json json = {{"value", value}, {"list", list}, {"moved", T(value)}};
  json["value"] = value;
  (void)json.at("value").get<T>();
  (void)json.at("list").get<std::vector<T>>();
  (void)json.value("value", value);
  (void)std::ranges::find(list, value);
}

inline void use_common_templates(const std::string& text, const std::vector<unsigned char>& bytes) {
  use_formats(text);
  use_formats(int64_t{});
  use_formats(double{});
  use_formats(int{});
  use_containers(float{});
  use_containers(uint8_t{});
  use_containers(std::filesystem::path(text) / text);
  (void)fmt::format("{}: {}", text, text.c_str());
  (void)std::string(bytes.begin(), bytes.end());
  (void)std::set<std::string>{text}.insert(text);

  nlohmann::ordered_json json = {{"text", "text"}, {"flag", true}, {"size", size_t{}}};
  use_containers(json);
  json.update(json);
  json.push_back(json[0]);
  for (const auto& item : json.items()) json[item.key()] = json.contains(text) && item.value() == json;
}

}  // namespace lockstep::precompiled
