#include "app/configuration.h"
#include "app/script_flags.h"
#include "lib/train/run.h"

namespace lockstep {
namespace {

ExitStatus run_train(const Arguments& arguments, const Context& context) {
  const Path recipe = arguments.require("config");
  const Configuration given(arguments, arguments.words, context.world.comm, context.families);
  const Config of_flags = settings_of_flags(arguments, Job(given.job, context.families).entry(), context.log);
  Job job(overlay(given.job, of_flags), context.families);
  Path folder = arguments.get("output-dir").value_or("runs" / recipe.stem());
  if (const auto& translation = given.translation) {
    folder = arguments.get("output-dir").value_or(translation->output_dir);
    if (!translation->run_within.empty()) folder /= translation->run_within;
    context.log.info("{} is a recipe of the reference script; the run is in {}", recipe.string(), folder.string());
    for (const std::string& note : translation->notes) context.log.info("note: {}", note);
  }
  return train(job, folder, context.world, context.log,
               {.allow_change = arguments.has("allow-change"), .pauses_on_signals = true});
}

}  // namespace

Command train_command() {
  std::vector<Flag> flags{
      config_flag(),
      {"output-dir", "RUN", "The run folder (default: runs/ and the recipe's name)", 'o'},
      {"allow-change", "", "Go on from the run with other values of the settings that `trainer settings` marks +"}};
  std::ranges::copy(script_flags(), std::back_inserter(flags));
  return {"train",
          "Train a model, or continue the run that is in the folder",
          "-f CONFIG [-o RUN] [KEY=VALUE ...]",
          "Exit status: 0 finished, 2 bad input, 75 paused (run it again), 1 anything else.\n"
          "Example: mpirun -np 2 trainer -f config/classification/fashion.yaml -o runs/longer train.epochs=4",
          flags,
          run_train};
}

}  // namespace lockstep
