#include "app/compat/reference_modes.h"

#include "lib/core/signals.h"
#include "lib/train/checkpoint/run_folder.h"

namespace lockstep {
namespace {

constexpr const char* kInception = "inception_v3";

/// The arguments for another command: the `flags` named, and the script's flags as KEY=VALUE settings.
Arguments passed_on(const Arguments& given, const Config& of_flags, std::initializer_list<const char*> flags) {
  Arguments arguments{.words = given.words};
  for (const char* flag : flags) {
    if (given.has(flag)) arguments.flags[flag] = given.require(flag);
  }
  for (const auto& [key, value] : of_flags) arguments.words.push_back(key + "=" + value.items.at(0));
  return arguments;
}

/// The weights that --test scores: those that the run would start from, or else the run's own checkpoint.
Path weights_to_test(const Config& settings, const RunPaths& run) {
  for (const char* key : {"checkpoint.resume_from", "model.pretrained"}) {
    if (settings.contains(key) && !settings.at(key).items.empty()) return settings.at(key).items[0];
  }
  if (exists(run.latest())) return exists(run.best()) ? run.best() : run.latest();
  bad_input("--test has no weights to score: {} has no checkpoint, and neither the recipe nor --ckpt names any",
            run.folder.string());
}

}  // namespace

std::vector<Flag> reference_mode_flags() {
  return {
      {"test", "", "Validate the weights instead of training, as trainer eval does"},
      {"output", "FILE", "Measure throughput instead of training, as trainer bench does, and add it to this JSON file"},
      {"force", "", "With --output, replace a result that was measured with other settings"}};
}

Arguments with_default_recipe(Arguments arguments) {
  constexpr const char* kRecipe = "configs/resnet50.yaml";
  if (!arguments.has("config") && exists(Path(kRecipe))) arguments.flags["config"] = kRecipe;
  return arguments;
}

std::optional<ExitStatus> run_reference_mode(const Arguments& arguments, const Config& of_flags, const Config& settings,
                                             const Path& run_folder, const Context& context) {
  if (!arguments.has("test") && !arguments.has("output")) return std::nullopt;
  release_stop_signals();  // Neither command can pause.
  if (!arguments.has("test"))
    return bench_command().run(passed_on(arguments, of_flags, {"config", "output", "force"}), context);
  if (arguments.has("output")) context.log.info("note: --output is ignored, because --test measures no speed");
  Arguments for_eval = passed_on(arguments, of_flags, {"config"});
  for_eval.flags["ckpt"] = weights_to_test(settings, {run_folder});
  return eval_command().run(for_eval, context);
}

std::string reference_result_key(const std::string& model) { return model == kInception ? "inceptionv3" : model; }

void note_reference_difference(const std::string& model, Json& measurements) {
  if (model == kInception) measurements["network"] = "torchvision's Inception-v3, which is not the reference script's";
}

}  // namespace lockstep
