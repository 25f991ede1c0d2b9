#pragma once

// The reference scripts train, test and benchmark from one command line. These functions give `trainer train` and
// `trainer bench` the same behaviour, so that existing sbatch files keep working.

#include <optional>

#include "app/configuration.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// The flags --test, --output and --force, which turn `trainer train` into another command.
std::vector<Flag> reference_mode_flags();

/// Adds -f configs/resnet50.yaml, the classification script's default, if that file exists and no recipe is named.
Arguments with_default_recipe(Arguments arguments);

/// Runs `trainer eval` for --test, or `trainer bench` for --output, and returns nothing if neither flag is given.
/// `of_flags` are the settings that the script's flags stand for.
std::optional<ExitStatus> run_reference_mode(const Arguments& arguments, const Configuration& given,
                                             const Config& of_flags, const Path& run_folder, const Context& context);

/// Whether the recipe is one of the classification script.
bool is_of_imagenet_script(const Configuration& given);
void note_what_the_script_would_do(Log& log);

constexpr const char* kResultFileOfScript = "inception_result.json";

/// The key under which a model's results are stored: model.name, or else the key of the classification script.
std::string reference_result_key(const RunSettings& settings);

/// Adds a note to a model's benchmark results if the script's network of that name is a different one.
void note_reference_difference(const RunSettings& settings, Json& measurements);

/// Adds the best top-1 accuracy of the run in the folder, if it has one, to a file of results.
void record_accuracy(const Path& results, const RunSettings& settings, const Path& run_folder, const Context& context);

}  // namespace lockstep
