#pragma once

#include "lib/family/entry.h"
#include "lib/train/step/replica.h"

namespace lockstep {

/// Describes what was not finite in `step`, given that step's Replica::health() on the CPU. It names the samples whose
/// own values are not finite; if there are none, the samples of the micro-batches whose loss is not finite; and if
/// there are none either, all samples of the step. Collective.
std::string describe_fault(int64_t step, const at::Tensor& health, const FamilyModel& model, const Reader& data,
                           const BatchPlan& plan, Communicator& comm);

}  // namespace lockstep
