#pragma once

#include <ATen/core/Tensor.h>

#include "lib/core/files.h"

namespace lockstep {

/// Throws if `output`, which the model computed from the file `input`, contains NaN or infinity. A family calls this
/// before it writes a prediction, because an argmax or a sort would turn such values into a plausible result.
/// It reads one value back from the tensor's device.
void check_prediction_is_finite(const at::Tensor& output, const Path& input);

}  // namespace lockstep
