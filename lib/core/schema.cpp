#include "lib/core/schema.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

template <class Value>
constexpr bool kIsList = false;
template <class Item>
constexpr bool kIsList<std::vector<Item>> = true;

template <class Value>
constexpr bool kIsOptional = false;
template <class Item>
constexpr bool kIsOptional<std::optional<Item>> = true;

template <class Visitor, class Variants>
auto visit_nested(const Visitor& visitor, const Variants& variants) {
  return std::visit([&](const auto& variant) { return std::visit(visitor, variant); }, variants);
}

// JSON's scalars and lists are also valid YAML.
void write_section(const Json& section, int indent, std::string& out) {
  for (const auto& [name, value] : section.items()) {
    out += fmt::format("{:{}}{}:", "", indent, name);
    if (value.is_object()) {
      out += '\n';
      write_section(value, indent + 2, out);
    } else {
      out += fmt::format(" {}\n", to_text(value));
    }
  }
}

}  // namespace

Setting::Setting(std::string key, Target target, std::string meaning)
    : key_(std::move(key)), target_(target), meaning_(std::move(meaning)) {}

Setting::Setting(std::string key, std::optional<double>* target, std::string meaning)
    : key_(std::move(key)), target_(std::in_place_index<1>, target), meaning_(std::move(meaning)) {}

Setting::Setting(std::string key, std::vector<std::string>* target, std::string meaning)
    : key_(std::move(key)), target_(std::in_place_index<1>, target), meaning_(std::move(meaning)) {}

Setting& Setting::within(double low, double high) {
  low_ = low;
  high_ = high;
  return *this;
}

Setting& Setting::one_of(std::vector<std::string> choices) {
  choices_ = std::move(choices);
  return *this;
}

Setting& Setting::advise(std::function<std::string(const std::string&)> advice) {
  advice_ = std::move(advice);
  return *this;
}

Setting& Setting::default_from(std::function<void()> set_default) {
  set_default_ = std::move(set_default);
  return *this;
}

Setting& Setting::length(size_t items) {
  length_ = items;
  return *this;
}

Setting& Setting::may_change_on_resume() {
  may_change_ = true;
  return *this;
}

Setting& Setting::may_change_if_allowed() {
  can_be_allowed_ = true;
  return *this;
}

template <class Value>
Value Setting::parse(const std::string& text) const {
  std::string lower = to_lower(text);
  if constexpr (std::is_same_v<Value, bool>) {
    if (lower == "true" || lower == "yes" || lower == "on" || lower == "1") return true;
    if (lower == "false" || lower == "no" || lower == "off" || lower == "0") return false;
    bad_input("{} is '{}', but must be true or false", key_, text);
  } else if constexpr (std::is_same_v<Value, std::string>) {
    if (choices_.empty()) return text;
    if (std::ranges::count(choices_, lower) != 0) return lower;
    bad_input("{} is '{}', but must be one of {}{}{}", key_, text, fmt::join(choices_, ", "),
              suggestion(text, choices_), advice_ ? advice_(text) : "");
  } else {
    std::optional<Value> number;
    if constexpr (std::is_integral_v<Value>) {
      number = parse_integer(text);
    } else {
      number = parse_real(text);
    }
    if (!number) bad_input("{} is '{}', but must be a {}number", key_, text, std::is_integral_v<Value> ? "whole " : "");
    if (const auto real = static_cast<double>(*number); real < low_ || real > high_) {
      if (std::isinf(high_)) bad_input("{} is {}, but must be at least {}", key_, text, low_);
      bad_input("{} is {}, but must be from {} to {}", key_, text, low_, high_);
    }
    return *number;
  }
}

void Setting::assign(const ConfigValue& value) const {
  if (value.is_null()) return;
  const auto assign_to = [&]<class Value>(Value* target) {
    if constexpr (kIsList<Value>) {
      if (length_ != 0 && !value.items.empty() && value.items.size() != length_) {
        bad_input("{} has {}, but must be a list of {}", key_, format_count(std::ssize(value.items), "value"), length_);
      }
      target->clear();
      for (const std::string& item : value.items) target->push_back(parse<typename Value::value_type>(item));
    } else if (value.is_list) {
      bad_input("{} is a list, but must be one value", key_);
    } else if constexpr (kIsOptional<Value>) {
      *target = parse<typename Value::value_type>(value.items.front());
    } else {
      *target = parse<Value>(value.items.front());
    }
  };
  with_context(value.origin, [&] { visit_nested(assign_to, target_); });
}

Json Setting::value() const {
  return visit_nested(
      []<class Value>(const Value* target) {
        if constexpr (kIsOptional<Value>) {
          return *target ? Json(**target) : Json();
        } else {
          return Json(*target);
        }
      },
      target_);
}

void Schema::let_change_on_resume(std::string_view prefix) {
  for (Setting& setting : settings_) {
    if (setting.key().starts_with(prefix)) setting.may_change_on_resume();
  }
}

void Schema::apply(const Config& config) const {
  for (const auto& [key, value] : config) {
    if (const auto setting = std::ranges::find(settings_, key, &Setting::key); setting != settings_.end()) {
      setting->assign(value);
      continue;
    }
    std::vector<std::string> known;
    known.reserve(settings_.size());
    for (const Setting& setting : settings_) known.push_back(setting.key());
    const auto member =
        std::ranges::find_if(known, [&](const std::string& name) { return name.starts_with(key + "."); });
    if (member == known.end()) bad_input("{}: unknown setting '{}'{}", value.origin, key, suggestion(key, known));
    if (!value.is_null())
      bad_input("{}: '{}' is a section, not a setting; set one of the settings in it, such as '{}'", value.origin, key,
                *member);
  }
  for (const Setting& setting : settings_) {
    if (setting.set_default_ && (!config.contains(setting.key()) || config.at(setting.key()).is_null()))
      setting.set_default_();
  }
}

void Schema::fill_attachment(const std::string& name, const std::string& bytes) const {
  if (attachments_.contains(name)) *attachments_.at(name) = bytes;
}

Json Schema::values() const {
  Json values = Json::object();
  for (const Setting& setting : settings_) values[setting.key()] = setting.value();
  return values;
}

std::string Schema::to_yaml() const {
  Json tree = Json::object();
  for (const Setting& setting : settings_) {
    std::string pointer = "/" + setting.key();
    std::ranges::replace(pointer, '.', '/');
    tree[Json::json_pointer(pointer)] = setting.value();
  }
  std::string yaml;
  write_section(tree, 0, yaml);
  return yaml;
}

}  // namespace lockstep
