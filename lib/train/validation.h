#pragma once

#include "lib/comm/world.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// Scores each sample of `split` once, and returns "samples", "loss" and the family's metrics on every rank. Batches
/// are cut by global index, so the result does not depend on the rank count. With `interim`, the family
/// may use a cheaper estimate. The model's buffers stay unchanged. Collective.
Json validate(FamilyModel& model, const Reader& split, const RunSettings& settings, World& world, Log& log,
              bool interim = false);

/// Like validate(), but the result keeps its kScoreDetails, and each rank calls `gives_up` before each batch. If that
/// returns true on any rank, all ranks return nothing.
std::optional<Json> validate_unless(const std::function<bool()>& gives_up, FamilyModel& model, const Reader& split,
                                    const RunSettings& settings, World& world, Log& log, bool interim);

/// Loads the first batch of a validation, and throws the InputError that the transforms would. An exported model may
/// take only certain sizes, so it also scores one sample, unless the family's samples are large. Not collective.
void try_validation(FamilyModel& model, const Reader& data, const RunSettings& settings, World& world);

}  // namespace lockstep
