#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::ops {

struct RowNormInputs {
  at::Tensor input;     ///< [N, C] or [N, T, C]
  at::Tensor weight;    ///< [C]
  at::Tensor bias;      ///< [C]
  at::Tensor residual;  ///< The same shape as the input, or undefined.
  bool relu = false;
  double epsilon = 1e-5;
};

/// A layer norm, or a group norm with one group. It normalises each of the N samples over all its values, scales and
/// shifts by channel, adds the residual and applies the activation. The result has the weight's type. Differentiable.
at::Tensor row_norm(const RowNormInputs& in);
at::Tensor row_norm_reference(const RowNormInputs& in);

}  // namespace lockstep::ops
