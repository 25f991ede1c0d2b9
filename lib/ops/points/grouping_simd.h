#pragma once

// The passes of grouping.h on one thread. Groups and points are counted through all clouds.

#include <cstddef>

#include "lib/ops/points/point_kernels.h"

namespace lockstep::simd {

/// For the groups from `begin` to `end`.
void gather(const kernels::Gather& problem, int64_t begin, int64_t end);

/// Writes the sums of the points from `begin` to `end`, and of no others.
void scatter(const kernels::Grouping& shape, const float* gradients, const int64_t* indices, int64_t begin, int64_t end,
             float* sums);

/// One group.
struct Pool {
  size_t members;
  size_t channels;
  const float* values;  ///< [members, channels]
  float* weights;       ///< The same.
  float* output;        ///< [channels]
};

/// Writes the weights and the output.
void softmax_pool(const Pool& pool, const float* logits);
void softmax_pool_gradients(const Pool& pool, const float* grad_output, float* grad_logits, float* grad_values);

}  // namespace lockstep::simd
