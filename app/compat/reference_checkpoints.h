#pragma once

// The layouts in which the reference scripts save their weights.

#include "app/command.h"
#include "lib/train/checkpoint/checkpoint.h"

namespace lockstep {

/// Returns the settings that the weights in `file` need because a reference script has saved them, except for those
/// that the user has `given`, of which it warns. Throws an InputError if that script's weights cannot be used.
/// Collective.
Config settings_for_weights(const Path& file, const Config& given, const Context& context);

/// Writes the checkpoint's weights in the layout that the reference script of its family loads.
void write_for_script(const Path& path, const Checkpoint& checkpoint, Log& log);

}  // namespace lockstep
