#include <fmt/ranges.h>

#include "app/configuration.h"
#include "lib/train/run_settings.h"

namespace lockstep {
namespace {

void print(const Schema& schema, Log& log) {
  for (const Setting& setting : schema.settings()) {
    const Json value = setting.value();
    const bool is_unset = value.empty() || to_text(value) == R"("")";
    const std::string choices =
        setting.choices().empty() ? "" : fmt::format(" (one of: {})", fmt::join(setting.choices(), ", "));
    log.info("{:32} {:14} {}{}{}", setting.key(), is_unset ? "-" : to_text(value), setting.meaning(), choices,
             setting.is_fixed_for_run() ? (setting.can_be_allowed_to_change() ? " +" : "") : " *");
  }
}

ExitStatus run_settings(const Arguments& arguments, const Context& context) {
  Configuration given(arguments, arguments.words, context.world.comm, context.families);
  print(RunSettings(given.job, context.families).schema(), context.log);
  Schema of_bench;
  given.bench.declare(of_bench);
  print(of_bench, context.log);
  context.log.info(
      "\nThe columns are the setting, its value (- if unset) and its meaning.\n* may change when a run is resumed\n+ "
      "may change when a run is resumed with --allow-change\nAll other settings are fixed once a run has started.");
  return ExitStatus::finished;
}

}  // namespace

Command settings_command() {
  return {"settings",
          "List every setting of one family, with its value and meaning",
          "[-f CONFIG] [KEY=VALUE ...]",
          "Example: trainer settings family=classification",
          {config_flag()},
          run_settings};
}

}  // namespace lockstep
