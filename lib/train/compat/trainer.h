#pragma once

// Release 089d0d6's Trainer and make_batch_plan(), which write the batch sizes that they choose into the settings.

#include "lib/train/step/step_runner.h"

namespace lockstep {

/// Fills in the batch sizes that are unset, and then calls plan_batches().
BatchPlan make_batch_plan(RunSettings& job, const Reader& data, int ranks);

/// A StepRunner that first fills in the batch sizes that are unset.
class Trainer : public StepRunner {
 public:
  Trainer(RunSettings& job, FamilyModel& loop, const Reader& data, World& world, Communicator& comm, Log& log);
};

}  // namespace lockstep
