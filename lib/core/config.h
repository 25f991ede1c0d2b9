#pragma once

// What the user wrote in YAML or on the command line, before a Schema gives it types.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct ConfigValue {
  std::vector<std::string> items;  ///< None for an empty value, one for a scalar.
  bool is_list = false;
  std::string origin;  ///< "FILE:LINE" or "command line", for messages.

  bool is_null() const { return items.empty() && !is_list; }
};

/// By dotted key.
using Config = std::map<std::string, ConfigValue>;

Config parse_config(const std::string& yaml, const std::string& origin);

/// From KEY=VALUE arguments, where a value is plain text or a YAML list.
Config parse_overrides(const std::vector<std::string>& assignments);

/// `base` with the values of `changes` put in.
Config overlay(Config base, const Config& changes);

}  // namespace lockstep
