#include "app/compat/reference_modes.h"

#include "lib/bench/result_file.h"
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

std::optional<ExitStatus> run_reference_mode(const Arguments& arguments, const Configuration& given,
                                             const Config& of_flags, const Path& run_folder, const Context& context) {
  if (!arguments.has("test") && !arguments.has("output")) return std::nullopt;
  release_stop_signals();  // Neither command can pause.
  const Config settings = overlay(given.job, of_flags);
  if (arguments.has("test")) {
    if (arguments.has("output")) context.log.info("note: --output is ignored, because --test measures no speed");
    Arguments for_eval = passed_on(arguments, of_flags, {"config"});
    for_eval.flags["ckpt"] = weights_to_test(settings, {run_folder});
    return eval_command().run(for_eval, context);
  }
  Arguments for_bench = passed_on(arguments, of_flags, {"config", "output", "force"});
  if (!is_of_imagenet_script(given)) return bench_command().run(for_bench, context);
  if (const Config typed = parse_overrides(arguments.words);
      !typed.contains("bench.steps") && !typed.contains("bench.whole_epoch")) {
    context.log.info("note: timing a whole epoch, as the script does; bench.steps=N times only N steps");
    for_bench.words.emplace_back("bench.whole_epoch=true");
  }
  const ExitStatus status = bench_command().run(for_bench, context);
  record_accuracy(arguments.require("output"), RunSettings(settings, context.families), run_folder, context);
  return status;
}

bool is_of_imagenet_script(const Configuration& given) {
  return given.translation && given.job.at("family").items == std::vector<std::string>{"classification"};
}

void note_what_the_script_would_do(Log& log) {
  log.info(
      "note: this trains every epoch, as the script's main.py does, and then adds the accuracy to {0}; to time one "
      "epoch as its perf.py does, pass --output {0}",
      kResultFileOfScript);
}

std::string reference_result_key(const RunSettings& settings) {
  if (std::string name = settings.schema().values().value("model.name", ""); !name.empty()) return name;
  const std::string model = settings.family->model_name();
  return model == kInception ? "inceptionv3" : model;
}

void note_reference_difference(const RunSettings& settings, Json& measurements) {
  if (settings.family->model_name() != kInception) return;
  measurements["network"] = settings.schema().values().value("model.inception.form", "") == "script"
                                ? "the reference script's Inception-v3"
                                : "torchvision's Inception-v3, which is not the reference script's";
}

void record_accuracy(const Path& results, const RunSettings& settings, const Path& run_folder, const Context& context) {
  const Path summary = RunPaths{run_folder}.summary();
  if (!context.world.comm.is_root() || !exists(summary)) return;
  try {
    const Json best = read_json(summary).value("best", Json());
    if (!best.is_object() || best.value("score", "") != "top1") return;
    const double percent = 100 * best.at("value").get<double>();
    ResultEntry(results, reference_result_key(settings), context.world.comm.size()).write_accuracy(percent);
    context.log.info("added the best top-1 accuracy of {}, {:.2f} %, to {}", run_folder.string(), percent,
                     results.string());
  } catch (const std::runtime_error& error) {
    // The run itself is complete, and its summary has the accuracy.
    context.log.warn("the accuracy was not added to {}: {}", results.string(), error.what());
  }
}

}  // namespace lockstep
