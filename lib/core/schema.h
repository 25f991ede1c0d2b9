#pragma once

// A settings struct holds the defaults in its members and lists them in a `declare(Schema&)`. The schema then
// fills, checks, prints and compares them.

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lib/core/config.h"
#include "lib/core/json.h"

namespace lockstep {

class Setting {
 public:
  using Target = std::variant<bool*, int64_t*, double*, std::string*, std::optional<int64_t>*, std::vector<int64_t>*,
                              std::vector<double>*>;

  Setting(std::string key, Target target, std::string meaning);
  Setting(std::string key, std::optional<double>* target, std::string meaning);
  Setting(std::string key, std::vector<std::string>* target, std::string meaning);

  /// Sets the allowed range, both ends included. For a list, the range applies to each item.
  Setting& within(double low, double high);
  Setting& at_least(double low) { return within(low, high_); }
  Setting& one_of(std::vector<std::string> choices);
  /// Adds advice(value) to the error for a value that is not one of the choices.
  Setting& advise(std::function<std::string(const std::string& value)> advice);
  /// For a default that depends on other settings: if the user gives no value, `set_default` runs after those are
  /// known.
  Setting& default_from(std::function<void()> set_default);
  /// Requires a list to have this many items, unless it is empty.
  Setting& length(size_t items);
  /// Marks a setting that does not affect the results, so a resumed run may use another value.
  Setting& may_change_on_resume();
  /// Marks a setting that affects the results but leaves checkpoints loadable, so the user may allow it to change on
  /// resume.
  Setting& may_change_if_allowed();

  const std::string& key() const { return key_; }
  const std::string& meaning() const { return meaning_; }
  const std::vector<std::string>& choices() const { return choices_; }
  bool is_fixed_for_run() const { return !may_change_; }
  bool can_be_allowed_to_change() const { return can_be_allowed_; }

  void assign(const ConfigValue& value) const;
  Json value() const;

 private:
  friend class Schema;

  template <class Value>
  Value parse(const std::string& text) const;

  std::string key_;
  // Target is part of the released interface, so later types stand beside it.
  std::variant<Target, std::variant<std::optional<double>*, std::vector<std::string>*>> target_;
  std::string meaning_;
  double low_ = -std::numeric_limits<double>::infinity();
  double high_ = std::numeric_limits<double>::infinity();
  std::vector<std::string> choices_;
  size_t length_ = 0;
  bool may_change_ = false;
  bool can_be_allowed_ = false;
  std::function<std::string(const std::string&)> advice_;
  std::function<void()> set_default_;
};

class Schema {
 public:
  /// Declares a setting that is stored in `target`, with `meaning` as its help text. `target` must outlive the schema.
  template <class Value>
  Setting& add(std::string key, Value& target, std::string meaning) {
    return settings_.emplace_back(std::move(key), &target, std::move(meaning));
  }

  /// Declares bytes that belong with the settings but come from a checkpoint, never from the user. They are neither
  /// printed nor compared. `target` must outlive the schema.
  void attach(const std::string& name, std::string& target) { attachments_[name] = &target; }
  /// Assigns the attachment of that name, if there is one.
  void fill_attachment(const std::string& name, const std::string& bytes) const;

  /// Marks all settings whose key begins with `prefix` as Setting::may_change_on_resume().
  void let_change_on_resume(std::string_view prefix);

  /// Assigns the values of `config` to the settings. Throws an InputError for an unknown key or an invalid value. An
  /// empty value keeps the default.
  void apply(const Config& config) const;

  const std::deque<Setting>& settings() const { return settings_; }

  /// Every current value, by dotted key.
  Json values() const;

  /// Every current value, as YAML that `apply` reads back exactly.
  std::string to_yaml() const;

 private:
  std::deque<Setting> settings_;
  std::map<std::string, std::string*> attachments_;
};

}  // namespace lockstep
