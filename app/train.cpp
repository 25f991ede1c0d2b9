#include "app/compat/reference_checkpoints.h"
#include "app/compat/reference_flags.h"
#include "app/compat/reference_modes.h"
#include "app/configuration.h"
#include "lib/train/run.h"

namespace lockstep {
namespace {

/// Adds the settings that the starting weights need, and returns RunOptions::alternatives.
Config adapt_to_weights(Config& settings, const Context& context) {
  // A run that such weights have started must resume without them, and one from other weights must stay as it is.
  const bool names_basis = settings.contains("model.basis");
  for (const char* key : {"model.pretrained", "checkpoint.resume_from"}) {
    if (settings.contains(key) && !settings.at(key).items.empty())
      settings = overlay(settings, settings_for_weights(settings.at(key).items[0], settings, context));
  }
  if (names_basis) return {};
  return parse_overrides({settings.contains("model.basis") ? "model.basis=per_point" : "model.basis=released"});
}

ExitStatus run_train(const Arguments& typed, const Context& context) {
  const Arguments arguments = with_default_recipe(typed);
  const Path recipe = arguments.require("config");
  const Configuration given(arguments, arguments.words, context.world.comm, context.families);
  const Config of_flags = settings_of_flags(arguments, RunSettings(given.job, context.families).entry(), context.log);
  Config settings = overlay(given.job, of_flags);
  Path folder = arguments.get("output-dir").value_or("runs" / recipe.stem());
  if (const auto& translation = given.translation) {
    folder = arguments.get("output-dir").value_or(translation->output_dir);
    if (!translation->run_within.empty()) folder /= translation->run_within;
    for (const std::string& note : translation->notes) context.log.info("note: {}", note);
  }

  if (const auto status = run_reference_mode(arguments, given, of_flags, folder, context)) return *status;
  if (given.translation)
    context.log.info("{} is a recipe of the reference script; the run is in {}", recipe.string(), folder.string());
  const bool is_for_imagenet_script = is_of_imagenet_script(given);
  if (is_for_imagenet_script) note_what_the_script_would_do(context.log);
  Config alternatives = overlay(adapt_to_weights(settings, context), alternatives_of_flags(arguments));
  if (given.translation) alternatives = overlay(alternatives, given.translation->alternatives);
  RunSettings unresolved(settings, context.families);
  const ExitStatus status =
      train(unresolved, folder, context.world, context.log,
            {.allow_change = arguments.has("allow-change"), .pauses_on_signals = true, .alternatives = alternatives});
  if (is_for_imagenet_script && status == ExitStatus::finished)
    record_accuracy(kResultFileOfScript, unresolved, folder, context);
  return status;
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
