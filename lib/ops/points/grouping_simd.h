#pragma once

// The single-threaded kernels of grouping.h. Groups and points are numbered consecutively across all clouds.

#include <cstddef>

#include "lib/ops/bf16/numbers.h"
#include "lib/ops/points/point_kernels.h"

namespace lockstep::simd {

/// Computes the output of the groups in [begin, end).
void gather(const kernels::Gather& problem, int64_t begin, int64_t end);
/// Does the same with these two arrays in the place of the problem's.
void gather(const kernels::Gather& problem, const Bf16* per_member, Bf16* output, int64_t begin, int64_t end);

/// Writes the summed gradients of the points in [begin, end), and touches no others.
void scatter(const kernels::Grouping& shape, const float* gradients, const int64_t* indices, int64_t begin, int64_t end,
             float* sums);
void scatter(const kernels::Grouping& shape, const Bf16* gradients, const int64_t* indices, int64_t begin, int64_t end,
             float* sums);

/// The operands of softmax pooling for one group.
struct Pool {
  size_t members;
  size_t channels;
  const float* values;  ///< [members, channels]
  float* weights;       ///< [members, channels]
  float* output;        ///< [channels]
};

/// Writes the weights and the output.
void softmax_pool(const Pool& pool, const float* logits);
void softmax_pool_gradients(const Pool& pool, const float* grad_output, float* grad_logits, float* grad_values);

}  // namespace lockstep::simd
