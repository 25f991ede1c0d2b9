#pragma once

// Scaled dot-product attention among the rows of one segment, on one thread.

#include <cstdint>

namespace lockstep::ops {

struct AttentionRows {
  const float* packed;  ///< [count, 3 * channels]: queries, keys and values.
  int64_t count;
  int64_t channels;
  int64_t heads;  ///< Each head must have a multiple of 16 channels.
};

/// `output` is [count, channels].
void attend(const AttentionRows& rows, float* output);
/// Computes the gradient of `packed` from that of the output. It recomputes the attention weights, which is cheaper
/// than storing them.
void attend_backward(const AttentionRows& rows, const float* of_output, float* of_packed);

}  // namespace lockstep::ops
