#pragma once

// The YAML of a reference script, which a family turns into Lockstep's settings with a pure function.

#include <optional>
#include <set>

#include "lib/core/config.h"
#include "lib/core/files.h"

namespace lockstep {

struct Translation {
  Config config;
  Path output_dir;  ///< Unless -o gives another.
  Path run_within;  ///< The run's folder under that.
  std::vector<std::string> notes;
};

/// Reads the keys of a foreign file, and knows which were read. An empty value counts as absent. Every fault is an
/// InputError with the file's line.
class Translator {
 public:
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  explicit Translator(Config file) : file_(std::move(file)) {}

  std::optional<std::string> text(const std::string& key);
  std::optional<int64_t> whole(const std::string& key);
  std::optional<double> real(const std::string& key);
  /// None if the key is absent.
  std::vector<std::string> list(const std::string& key);
  /// The key, and all that it holds.
  void ignore(const std::string& key);

  /// Settings and their values.
  void set(const Pairs& settings);
  void set_list(const std::string& setting, std::vector<std::string> values);
  /// Foreign keys and the settings that take their values.
  void rename(const Pairs& keys);
  /// Sets what belongs to the key's value, in any letter case, and returns that choice as it is spelt here.
  std::string choose(const std::string& key, const std::vector<std::pair<std::string, Pairs>>& choices,
                     const std::string& if_absent = "");

  /// Refuses a key that nothing has asked for.
  Config finish() const;

 private:
  const ConfigValue* find(const std::string& key);

  Config file_;
  Config settings_;
  std::set<std::string> known_;
};

}  // namespace lockstep
