#pragma once

// Autocast converts each weight to 16 bits before its layer, and its gradient back afterwards, which takes two small
// kernels for each. Instead, the optimiser keeps a 16-bit copy of all weights, and the reducer converts a whole bucket
// of gradients at once. Main thread only.

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

/// While it exists, lowered() finds the parameters that are views of `weights` in `copy`, which has the same layout.
/// It must exist until the backward pass has ended.
class UseLoweredWeights {
 public:
  UseLoweredWeights(const at::Tensor& weights, const at::Tensor& copy);
  ~UseLoweredWeights();
  UseLoweredWeights(const UseLoweredWeights&) = delete;
  UseLoweredWeights& operator=(const UseLoweredWeights&) = delete;
};

/// Under autocast, returns the 16-bit copy of a parameter or of a view of one, if there is a copy. Otherwise it returns
/// `weight`, which may be undefined.
at::Tensor lowered(const at::Tensor& weight);

/// The gradient of a 16-bit copy does not go to the parameter's grad(), where autograd would convert it. This returns
/// it, once, when autograd has reached the parameter. It is undefined if the copy was not used.
at::Tensor take_lowered_gradient(const at::Tensor& parameter);

}  // namespace lockstep::ops
