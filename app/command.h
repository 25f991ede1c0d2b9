#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/comm/world.h"
#include "lib/family/entry.h"
#include "lib/report/log.h"

namespace lockstep {

struct Flag {
  std::string name;
  std::string value;  ///< The value's name in the help, such as FILE; empty for a switch.
  std::string help;
  char letter = 0;
  bool repeats = false;
  std::vector<std::string> aliases;  ///< Other spellings, including their dashes.
};

struct Arguments {
  std::map<std::string, std::string> flags;               ///< The flags that were given, by long name.
  std::map<std::string, std::vector<std::string>> lists;  ///< All values of each flag that may repeat.
  std::vector<std::string> words;                         ///< The positional arguments, in order.

  bool has(const std::string& flag) const { return flags.contains(flag); }
  std::optional<std::string> get(const std::string& flag) const;
  /// Throws an InputError if the flag is missing.
  const std::string& require(const std::string& flag) const;
};

/// Positional arguments, for a command that takes both paths and KEY=VALUE settings.
struct PathsAndSettings {
  std::vector<Path> paths;
  std::vector<std::string> assignments;
};

/// An argument is a setting if it has a '=' before any '/', unless a file or folder of that name exists.
PathsAndSettings separate_paths_and_settings(const std::vector<std::string>& words);

struct Context {
  Families families;
  World& world;
  Log& log;
};

struct Command {
  std::string name;
  std::string summary;
  std::string usage;    ///< The usage line after "trainer NAME".
  std::string details;  ///< The end of the help text, with an example.
  std::vector<Flag> flags;
  /// Is called on every rank.
  ExitStatus (*run)(const Arguments&, const Context&);

  /// Long flags take '-' or '_', and are never guessed from a prefix. --help is always known.
  Arguments parse(const std::vector<std::string>& arguments) const;
  std::string help() const;
};

Command train_command();
Command pack_command(Families families);
Command eval_command();
Command predict_command();
Command score_command(Families families);
Command export_command();
Command doctor_command();
Command report_command();
Command inspect_command();
Command bench_command();
Command self_test_command();
Command settings_command();

}  // namespace lockstep
