#pragma once

// What the user wrote in YAML or on the command line, before a Schema gives it types.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct ConfigValue {
  std::vector<std::string> items;  ///< Empty for an empty value; one item for a scalar.
  bool is_list = false;
  std::string origin;  ///< "FILE:LINE" or "command line", for messages.

  bool is_null() const { return items.empty() && !is_list; }
};

/// The values by dotted key, such as "train.epochs".
using Config = std::map<std::string, ConfigValue>;

Config parse_config(const std::string& yaml, const std::string& origin);

/// Parses KEY=VALUE arguments, where a value is plain text or a YAML list.
Config parse_overrides(const std::vector<std::string>& assignments);

/// Returns `base` with the values of `changes` added or replaced.
Config overlay(Config base, const Config& changes);

}  // namespace lockstep
