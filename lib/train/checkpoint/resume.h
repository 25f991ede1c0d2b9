#pragma once

#include "lib/train/checkpoint/earlier_run.h"
#include "lib/train/step/step_runner.h"

namespace lockstep {

/// Throws an InputError if the earlier run had another number of steps in an epoch than `plan`. The step's number is
/// the position in the data, so such a run cannot be resumed. The message names the `changes` of settings.
void require_same_epoch_length(const EarlierRun& earlier, const std::vector<std::string>& changes,
                               const BatchPlan& plan, const Reader& data, int ranks);

/// Copies the earlier run's checkpoint into the model, the optimiser of `steps` and `state`, and then frees it.
/// Throws an InputError if the checkpoint does not fit.
void restore_checkpoint(EarlierRun& earlier, const RunSettings& settings, torch::nn::Module& model,
                        const StepRunner& steps, RunState& state);

}  // namespace lockstep
