#include "app/command.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/program_options.hpp>

#include "lib/core/text.h"

namespace lockstep {

namespace options = boost::program_options;

std::optional<std::string> Arguments::get(const std::string& flag) const {
  return has(flag) ? std::optional(flags.at(flag)) : std::nullopt;
}

const std::string& Arguments::require(const std::string& flag) const {
  if (!has(flag)) bad_input("--{} is missing; --help shows an example", flag);
  return flags.at(flag);
}

PathsAndSettings separate_paths_and_settings(const std::vector<std::string>& words) {
  PathsAndSettings separated;
  for (const std::string& word : words) {
    // A long list of values is no valid file name, and asking for it must not throw.
    if (std::error_code ignored; word.find('=') < word.find('/') && !exists(Path(word), ignored)) {
      separated.assignments.push_back(word);
    } else {
      separated.paths.emplace_back(word);
    }
  }
  return separated;
}

Arguments Command::parse(const std::vector<std::string>& arguments) const {
  options::options_description known;
  known.add_options()("help,h", "");
  std::vector<std::string> spellings{"--help"};
  for (const Flag& flag : flags) {
    const std::string names = flag.letter != 0 ? fmt::format("{},{}", flag.name, flag.letter) : flag.name;
    if (flag.value.empty()) {
      known.add_options()(names.c_str(), "");
    } else {
      known.add_options()(names.c_str(), options::value<std::string>());
    }
    spellings.push_back("--" + flag.name);
  }

  std::vector<std::string> spelt = arguments;
  for (std::string& argument : spelt) {
    if (argument.starts_with("--")) std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
    const std::string spelling = argument.substr(0, argument.find('='));
    for (const Flag& flag : flags) {
      if (std::ranges::count(flag.aliases, spelling) != 0) argument.replace(0, spelling.size(), "--" + flag.name);
    }
  }

  Arguments parsed;
  try {
    namespace style = options::command_line_style;
    const auto found =
        options::command_line_parser(spelt).options(known).style(style::default_style & ~style::allow_guessing).run();
    for (const options::option& option : found.options) {
      const std::string value = option.value.empty() ? "" : option.value.front();
      if (option.string_key.empty()) {
        parsed.words.push_back(value);
      } else if (!option.value.empty() && value.empty()) {
        bad_input("--{} is empty", option.string_key);
      } else if (const auto flag = std::ranges::find(flags, option.string_key, &Flag::name);
                 flag != flags.end() && flag->repeats) {
        parsed.flags.emplace(flag->name, value);
        parsed.lists[flag->name].push_back(value);
      } else if (!parsed.flags.emplace(option.string_key, value).second) {
        bad_input("--{} is given twice", option.string_key);
      }
    }
  } catch (const options::unknown_option& error) {
    const std::string flag = error.get_option_name().substr(0, error.get_option_name().find('='));
    const std::string hint = suggestion(flag, spellings);
    bad_input("trainer {} has no flag '{}'{}", name, flag,
              hint.empty() ? "; settings are written KEY=VALUE, and --help lists the flags" : hint);
  } catch (const options::error& error) {
    bad_input("{}", error.what());
  }
  return parsed;
}

std::string Command::help() const {
  std::string text = fmt::format("usage: trainer {} {}\n\n{}.\n\n", name, usage, summary);
  for (const Flag& flag : flags) {
    const std::string letter = flag.letter != 0 ? fmt::format("-{},", flag.letter) : "";
    text += fmt::format("  {:3} {:30} {}{}\n", letter, fmt::format("--{} {}", flag.name, flag.value), flag.help,
                        flag.aliases.empty() ? "" : fmt::format(" (also {})", fmt::join(flag.aliases, ", ")));
  }
  return text + (flags.empty() ? "" : "\n") + details;
}

}  // namespace lockstep
