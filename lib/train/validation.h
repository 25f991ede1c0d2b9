#pragma once

#include "lib/report/log.h"
#include "lib/train/job.h"

namespace lockstep {

/// Scores each sample of `split` once, and returns "samples", "loss" and the family's scores on every rank. Batches
/// are cut by global index, so the result does not depend on the rank count. Collective.
Json validate(FamilyLoop& loop, const Reader& split, const Job& job, World& world, Log& log, bool interim = false);

}  // namespace lockstep
