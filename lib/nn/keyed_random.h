#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::nn {

/// Returns float32 [N, count] in [0, 1), with 24 random bits each. Row i is a pure function of keys[i] and `stream`, so
/// it is the same on any rank and device, after a resume, and in a CUDA graph. `keys` is int64 [N], from Batch::keys.
/// Each use in a model needs a different `stream`, counted from 0.
at::Tensor keyed_uniform(const at::Tensor& keys, int64_t stream, int64_t count);

/// Returns where those numbers fall below `probability`.
at::Tensor falls_below(const at::Tensor& uniform, double probability);

}  // namespace lockstep::nn
