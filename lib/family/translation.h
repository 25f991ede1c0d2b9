#pragma once

// Helps a family to translate the YAML file of its reference script into Lockstep's settings.

#include <optional>
#include <set>

#include "lib/core/config.h"
#include "lib/core/files.h"

namespace lockstep {

struct Translation {
  Config config;
  Path output_dir;                 ///< The output folder that the file names; -o replaces it.
  Path run_within;                 ///< The run folder, relative to the output folder.
  std::vector<std::string> notes;  ///< Lines for the log.
  /// What release 089d0d6 made of the file, where that differs from `config`. A run that began so keeps these values.
  Config alternatives;
};

/// Reads the keys of a reference script's file, and remembers which were read. An empty value counts as absent. Every
/// error is an InputError that names the line in the file.
class Translator {
 public:
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  explicit Translator(Config file) : file_(std::move(file)) {}

  std::optional<std::string> text(const std::string& key);
  std::optional<int64_t> whole(const std::string& key);
  std::optional<double> real(const std::string& key);
  /// Returns an empty list if the key is absent.
  std::vector<std::string> list(const std::string& key);
  /// Accepts the key and all keys nested under it, without translating them.
  void ignore(const std::string& key);

  /// Sets Lockstep's settings, given as pairs of a setting and its value.
  void set(const Pairs& settings);
  void set_list(const std::string& setting, std::vector<std::string> values);
  /// Copies values unchanged, given pairs of the script's key and the setting that takes its value.
  void rename(const Pairs& keys);
  /// Finds the key's value among `choices`, ignoring letter case, and applies the settings of that choice. Returns the
  /// choice as `choices` spells it.
  std::string choose(const std::string& key, const std::vector<std::pair<std::string, Pairs>>& choices,
                     const std::string& if_absent = "");

  /// Returns the settings. Throws an InputError if the file has a key that was neither read nor ignored.
  Config finish() const;

 private:
  const ConfigValue* find(const std::string& key);

  Config file_;
  Config settings_;
  std::set<std::string> known_;
};

}  // namespace lockstep
