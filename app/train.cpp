#include "app/compat/reference_flags.h"
#include "app/compat/reference_modes.h"
#include "app/configuration.h"
#include "lib/train/run.h"

namespace lockstep {
namespace {

ExitStatus run_train(const Arguments& typed, const Context& context) {
  const Arguments arguments = with_default_recipe(typed);
  const Path recipe = arguments.require("config");
  const Configuration given(arguments, arguments.words, context.world.comm, context.families);
  const Config of_flags = settings_of_flags(arguments, RunSettings(given.job, context.families).entry(), context.log);
  const Config settings = overlay(given.job, of_flags);
  Path folder = arguments.get("output-dir").value_or("runs" / recipe.stem());
  if (const auto& translation = given.translation) {
    folder = arguments.get("output-dir").value_or(translation->output_dir);
    if (!translation->run_within.empty()) folder /= translation->run_within;
    for (const std::string& note : translation->notes) context.log.info("note: {}", note);
  }

  if (const auto status = run_reference_mode(arguments, of_flags, settings, folder, context)) return *status;
  if (given.translation)
    context.log.info("{} is a recipe of the reference script; the run is in {}", recipe.string(), folder.string());
  RunSettings unresolved(settings, context.families);
  return train(unresolved, folder, context.world, context.log,
               {.allow_change = arguments.has("allow-change"), .pauses_on_signals = true});
}

}  // namespace

Command train_command() {
  std::vector<Flag> flags{
      config_flag(),
      {"output-dir", "RUN", "The run folder (default: runs/ and the recipe's name)", 'o'},
      {"allow-change", "", "Resume although settings that `trainer settings` marks with + have changed"}};
  std::ranges::copy(reference_mode_flags(), std::back_inserter(flags));
  std::ranges::copy(reference_flags(), std::back_inserter(flags));
  return {
      "train",
      "Train a model, or resume the run in the output folder",
      "-f CONFIG [-o RUN] [KEY=VALUE ...]",
      "Exit status: 0 finished, 2 bad input, 75 paused (run the same command again to resume), 1 any other failure.\n"
      "Example: mpirun -np 2 trainer -f config/classification/fashion.yaml -o runs/longer train.epochs=4",
      flags,
      run_train};
}

}  // namespace lockstep
