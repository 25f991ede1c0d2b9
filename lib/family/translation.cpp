#include "lib/family/translation.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {

const ConfigValue* Translator::find(const std::string& key) {
  known_.insert(key);
  const auto entry = file_.find(key);
  if (entry == file_.end() || entry->second.items.empty() || entry->second.items[0].empty()) return nullptr;
  return &entry->second;
}

std::optional<std::string> Translator::text(const std::string& key) {
  const ConfigValue* value = find(key);
  if (value != nullptr && value->is_list) bad_input("{}: {} is a list, but must be one value", value->origin, key);
  return value != nullptr ? std::optional(value->items[0]) : std::nullopt;
}

std::optional<int64_t> Translator::whole(const std::string& key) {
  const auto given = text(key);
  const auto number = parse_integer(given.value_or(""));
  if (given && (!number || *number < 0 || *number > INT32_MAX))
    bad_input("{}: {} is '{}', but must be a whole number from 0", file_.at(key).origin, key, *given);
  return number;
}

std::optional<double> Translator::real(const std::string& key) {
  const auto given = text(key);
  const auto number = parse_real(given.value_or(""));
  if (given && !number) bad_input("{}: {} is '{}', but must be a number", file_.at(key).origin, key, *given);
  return number;
}

std::vector<std::string> Translator::list(const std::string& key) {
  const ConfigValue* value = find(key);
  return value != nullptr ? value->items : std::vector<std::string>();
}

void Translator::ignore(const std::string& key) {
  known_.insert(key);
  std::erase_if(file_, [&](const auto& entry) { return entry.first.starts_with(key + "."); });
}

void Translator::set(const Pairs& settings) {
  for (const auto& [key, value] : settings) settings_[key] = {{value}, false, "the reference script's recipe"};
}

void Translator::set_list(const std::string& setting, std::vector<std::string> values) {
  settings_[setting] = {std::move(values), true, "the reference script's recipe"};
}

void Translator::rename(const Pairs& keys) {
  for (const auto& [foreign, own] : keys) {
    const ConfigValue* value = find(foreign);
    if (value != nullptr)
      settings_[own] = {value->items, value->is_list, fmt::format("{} ({})", value->origin, foreign)};
  }
}

std::string Translator::choose(const std::string& key, const std::vector<std::pair<std::string, Pairs>>& choices,
                               const std::string& if_absent) {
  const std::string given = text(key).value_or(if_absent);
  std::vector<std::string> names;
  for (const auto& [name, settings] : choices) {
    if (to_lower(name) == to_lower(given)) {
      set(settings);
      return name;
    }
    names.push_back(name);
  }
  bad_input("{}: {} is '{}', but must be one of {}",
            (file_.contains(key) ? file_.at(key) : file_.begin()->second).origin, key, given, fmt::join(names, ", "));
}

Config Translator::finish() const {
  for (const auto& [key, value] : file_) {
    const auto is_inside = [&](const std::string& name) { return name.starts_with(key + "."); };
    if (known_.contains(key) || (value.is_null() && std::ranges::any_of(known_, is_inside))) continue;
    bad_input("{}: the reference script's recipes have no key '{}'{}", value.origin, key,
              suggestion(key, {known_.begin(), known_.end()}));
  }
  return settings_;
}

}  // namespace lockstep
