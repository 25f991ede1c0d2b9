#pragma once

#include "lib/family/entry.h"
#include "lib/train/step/replica.h"

namespace lockstep {

/// Says what was not finite in `step`, given Replica::health() on the CPU, and names the samples as narrowly as it can:
/// those whose own values are not finite, or else those of the micro-batches whose loss is not, or else all.
/// Collective.
std::string describe_fault(int64_t step, const at::Tensor& health, const FamilyModel& loop, const Reader& data,
                           const BatchPlan& plan, Communicator& comm);

}  // namespace lockstep
