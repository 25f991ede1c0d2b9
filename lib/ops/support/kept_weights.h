#pragma once

// The store behind KeepPackedWeights.

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

/// Whether `weight` is a model's parameter or a view of one, as opposed to a temporary tensor.
bool is_parameter(const at::Tensor& weight);

/// Whether a KeepPackedWeights exists on this thread.
bool keeps_packed_weights();

/// Returns the place of the packed parameter that `identity` describes. It is undefined until the caller assigns it.
at::Tensor& kept_weights(const std::vector<int64_t>& identity);

}  // namespace lockstep::ops
