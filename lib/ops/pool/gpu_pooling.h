#pragma once

// The GPU side of pooling.h. The window must be valid, and its positions must fit in a byte.

#include "lib/ops/pooling.h"

namespace lockstep::ops {

/// Whether max_pool_on_gpu() can take this input. The first call that could be true tests the kernels.
bool has_gpu_max_pool_for(const at::Tensor& input);
at::Tensor max_pool_on_gpu(const at::Tensor& input, const PoolingWindow& window);

}  // namespace lockstep::ops
