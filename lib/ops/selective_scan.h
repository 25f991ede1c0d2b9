#pragma once

// The two operations of a Mamba layer (Gu and Dao, 2023) that run along the sequence. Both follow a TokenOrder, but
// take and return tensors in the stored order of the tokens, so several directions can read one sequence without
// copying it. All functions are differentiable, and every sum has a fixed order.

#include <ATen/core/Tensor.h>

#include "lib/ops/scan/scan_kernels.h"

namespace lockstep::ops {

using kernels::kScanStates;
using kernels::TokenOrder;

/// Returns SiLU of a depthwise convolution over each token and the three before it. `input` is [N, L, E], `weight` is
/// [E, 1, 4], and `bias` is [E].
at::Tensor causal_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                              const TokenOrder& order);
at::Tensor causal_convolution_reference(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                                        const TokenOrder& order);

struct ScanInputs {
  at::Tensor input;      ///< u, [N, L, E]
  at::Tensor step;       ///< The step size, [N, L, E].
  at::Tensor selection;  ///< B and then C, [N, L, 2 * kScanStates].
  at::Tensor rates;      ///< A, [E, kScanStates], which must not be positive.
  at::Tensor skip;       ///< D, [E]. It may be undefined.
  at::Tensor step_bias;  ///< If it is defined, [E], the step size is softplus(step + step_bias).
  TokenOrder order;
};

/// With h[t] = exp(step[t] A) h[t - 1] + step[t] u[t] B[t], returns C[t] h[t] + D u[t] in the type of the input. The
/// arithmetic has the type of `rates`, also under autocast.
at::Tensor selective_scan(const ScanInputs& in);
at::Tensor selective_scan_reference(const ScanInputs& in);

}  // namespace lockstep::ops
