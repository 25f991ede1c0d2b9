#pragma once

#include "lib/family/entry.h"

namespace lockstep {

/// The floating-point operations per sample of a training step, by the usual rule: two for each multiply-add in the
/// textbook form of the forward pass's convolutions and matrix multiplications, and twice as many again for the
/// backward pass. `batch` must be on the model's device.
double count_training_flop(FamilyModel& model, const Batch& batch);

}  // namespace lockstep
