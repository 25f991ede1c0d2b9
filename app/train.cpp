#include "app/compat/reference_flags.h"
#include "app/configuration.h"
#include "lib/core/signals.h"
#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/run.h"

namespace lockstep {
namespace {

/// For another command, with the settings that the script's flags stand for.
Arguments passed_on(const Arguments& given, const Config& of_flags, std::initializer_list<const char*> flags) {
  Arguments arguments{.words = given.words};
  for (const char* flag : flags) {
    if (given.has(flag)) arguments.flags[flag] = given.require(flag);
  }
  for (const auto& [key, value] : of_flags) arguments.words.push_back(key + "=" + value.items.at(0));
  return arguments;
}

/// What --test scores: the weights that the run would start from, or else its own.
Path weights_to_test(const Config& settings, const RunPaths& run) {
  for (const char* key : {"checkpoint.resume_from", "model.pretrained"}) {
    if (settings.contains(key) && !settings.at(key).items.empty()) return settings.at(key).items[0];
  }
  if (exists(run.latest())) return exists(run.best()) ? run.best() : run.latest();
  bad_input("--test has no weights to score: {} has no checkpoint, and neither the recipe nor --ckpt names any",
            run.folder.string());
}

ExitStatus run_train(const Arguments& typed, const Context& context) {
  constexpr const char* kRecipeOfScript = "configs/resnet50.yaml";
  Arguments arguments = typed;
  if (!arguments.has("config") && exists(Path(kRecipeOfScript))) arguments.flags["config"] = kRecipeOfScript;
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

  if (arguments.has("test") || arguments.has("output")) release_stop_signals();
  if (arguments.has("test")) {
    if (arguments.has("output")) context.log.info("note: --output is ignored, because --test measures no speed");
    Arguments for_eval = passed_on(arguments, of_flags, {"config"});
    for_eval.flags["ckpt"] = weights_to_test(settings, {folder});
    return eval_command().run(for_eval, context);
  }
  if (arguments.has("output"))
    return bench_command().run(passed_on(arguments, of_flags, {"config", "output", "force"}), context);
  if (given.translation)
    context.log.info("{} is a recipe of the reference script; the run is in {}", recipe.string(), folder.string());
  RunSettings job(settings, context.families);
  return train(job, folder, context.world, context.log,
               {.allow_change = arguments.has("allow-change"), .pauses_on_signals = true});
}

}  // namespace

Command train_command() {
  std::vector<Flag> flags{
      config_flag(),
      {"output-dir", "RUN", "The run folder (default: runs/ and the recipe's name)", 'o'},
      {"allow-change", "", "Go on from the run with other values of the settings that `trainer settings` marks +"},
      {"test", "", "Score the weights instead, as trainer eval does"},
      {"output", "FILE", "Measure the speed instead, as trainer bench does"},
      {"force", "", "With --output, replace a result that was measured with other settings"}};
  std::ranges::copy(reference_flags(), std::back_inserter(flags));
  return {"train",
          "Train a model, or continue the run that is in the folder",
          "-f CONFIG [-o RUN] [KEY=VALUE ...]",
          "Exit status: 0 finished, 2 bad input, 75 paused (run it again), 1 anything else.\n"
          "Example: mpirun -np 2 trainer -f config/classification/fashion.yaml -o runs/longer train.epochs=4",
          flags,
          run_train};
}

}  // namespace lockstep
