#pragma once

#include "data_hdf5/batch_plan.h"
#include "data_hdf5/reader.h"
#include "lib/train/run_settings.h"

namespace lockstep {

struct BatchSizes {
  int64_t global_batch = 0;
  int64_t micro_batch = 0;
};

/// The values of train.global_batch and train.micro_batch, with those that are unset derived from the rank count.
BatchSizes choose_batch_sizes(const TrainSettings& train, int ranks);

/// Decides which samples each step and micro-batch takes. Throws an InputError if an epoch would have no step.
BatchPlan plan_batches(const RunSettings& settings, const Reader& data, int ranks);

}  // namespace lockstep
