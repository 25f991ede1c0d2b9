#pragma once

#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// Checks what only real ranks and GPUs can show, with short runs of `recipe` on generated data. `scratch` is a folder
/// that only rank 0 uses. Collective. Logs a line for each check, and returns [{"check", "result": "ok" | "failed" |
/// "skipped", "detail"}] on every rank.
Json self_test(const Config& recipe, Families families, const Path& scratch, World& world, Log& log);

}  // namespace lockstep
