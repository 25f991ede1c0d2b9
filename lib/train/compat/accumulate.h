#pragma once

#include "lib/family/model.h"

namespace lockstep {

/// The step for a model that overrides release 089d0d6's accumulate(). It gives the same result as training_step().
void step_through_accumulate(FamilyModel& model, Replica& replica, const StepInput& input);

}  // namespace lockstep
