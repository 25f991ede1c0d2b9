#include "lib/family/finite_prediction.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"

namespace lockstep {

void check_prediction_is_finite(const at::Tensor& output, const Path& input) {
  // The minimum and maximum propagate NaN. Unlike isfinite() they need no copy of a whole volume's logits, and unlike
  // a sum they cannot overflow.
  if ((output.amin().isfinite() & output.amax().isfinite()).item<bool>()) return;
  fail(
      "the model's output for {} is not finite (it contains NaN or infinity); check the weights, and try "
      "train.precision=fp32 if the model runs in a lower precision",
      input.string());
}

}  // namespace lockstep
