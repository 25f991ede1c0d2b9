#pragma once

#include "lib/family/entry.h"

namespace lockstep {

/// For one sample of a training step, by the usual rule: two for each multiply-add of the forward pass's convolutions
/// and matrix products, as their plain definitions have them, and twice that again for the backward pass. `batch` is on
/// the model's device.
double count_training_flop(FamilyModel& loop, const Batch& batch);

}  // namespace lockstep
