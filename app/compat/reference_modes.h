#pragma once

// The reference scripts train, test and benchmark from one command line. These functions give `trainer train` and
// `trainer bench` the same behaviour, so that existing sbatch files keep working.

#include <optional>

#include "app/command.h"

namespace lockstep {

/// The flags --test, --output and --force, which turn `trainer train` into another command.
std::vector<Flag> reference_mode_flags();

/// Adds -f configs/resnet50.yaml, the classification script's default, if that file exists and no recipe is named.
Arguments with_default_recipe(Arguments arguments);

/// Runs `trainer eval` for --test, or `trainer bench` for --output, and returns nothing if neither flag is given.
/// `of_flags` are the settings that the script's flags stand for, and `settings` are the recipe with those applied.
std::optional<ExitStatus> run_reference_mode(const Arguments& arguments, const Config& of_flags, const Config& settings,
                                             const Path& run_folder, const Context& context);

/// The key under which the classification script stores a model's throughput, and under which readers look for it.
std::string reference_result_key(const std::string& model);

/// Adds a note to a model's benchmark results if the script's network of that name is a different one.
void note_reference_difference(const std::string& model, Json& measurements);

}  // namespace lockstep
