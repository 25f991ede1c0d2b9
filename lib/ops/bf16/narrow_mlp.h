#pragma once

#include "lib/ops/dense.h"

namespace lockstep::ops::bf16 {

/// The bfloat16 kernel of ops::narrow_mlp(). The input is contiguous, the weights and biases are float32, and the
/// result is bfloat16. Differentiable.
at::Tensor narrow_mlp(const MlpInputs& in);

}  // namespace lockstep::ops::bf16
