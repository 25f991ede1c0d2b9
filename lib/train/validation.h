#pragma once

#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// Scores each sample of `split` once, and returns "samples", "loss" and the family's scores on every rank. Batches
/// are cut by global index, so the result does not depend on the rank count. Collective.
Json validate(FamilyModel& loop, const Reader& split, const RunSettings& job, World& world, Log& log,
              bool interim = false);

/// The same with their details, but each rank asks `gives_up` before each batch, and if one says so, all return
/// nothing.
std::optional<Json> validate_unless(const std::function<bool()>& gives_up, FamilyModel& loop, const Reader& split,
                                    const RunSettings& job, World& world, Log& log, bool interim);

}  // namespace lockstep
