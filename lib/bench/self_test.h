#pragma once

#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// Collective. Checks on this launch what only real ranks and cards can show, by short runs of `recipe` on generated
/// data in `scratch`, a folder that only rank 0 uses. Logs a line for each check, and returns them as
/// [{"check", "result": "ok" | "failed" | "skipped", "detail"}] on every rank.
Json self_test(const Config& recipe, Families families, const Path& scratch, World& world, Log& log);

}  // namespace lockstep
