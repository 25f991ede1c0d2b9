#pragma once

// The GPU side of batch_norm.h.

#include "lib/ops/batch_norm.h"

namespace lockstep::ops {

/// Whether the functions below can take these inputs. The first call that could be true tests the kernels.
bool has_gpu_norm_for(const BatchNormInputs& in);

/// Normalises each of `parts` equal shares of the samples with its own statistics, and returns those of the first
/// share. Differentiable.
BatchNormResult normalise_on_gpu(const BatchNormInputs& in, int64_t parts);

/// Normalises with the given mean and variance, each float32 [C]. Not differentiable.
at::Tensor normalise_on_gpu(const BatchNormInputs& in, const at::Tensor& mean, const at::Tensor& variance);

}  // namespace lockstep::ops
