#pragma once

// Several kernels work on whole vectors of 16 floats. Other widths are padded with zeros, which costs far less than
// the reference implementations would.

#include <ATen/core/Tensor.h>
#include <ATen/ops/constant_pad_nd.h>

#include "lib/core/bytes.h"

namespace lockstep::ops {

inline int64_t padded_width(int64_t width) { return round_up(width, 16); }

/// Pads the last axis. Differentiable.
inline at::Tensor pad_rows(const at::Tensor& values) {
  const int64_t missing = padded_width(values.size(-1)) - values.size(-1);
  return missing > 0 ? at::constant_pad_nd(values, {0, missing}) : values;
}

/// Pads the last two axes. Differentiable.
inline at::Tensor pad_matrices(const at::Tensor& values) {
  const int64_t missing = padded_width(values.size(-2)) - values.size(-2);
  return pad_rows(missing > 0 ? at::constant_pad_nd(values, {0, 0, 0, missing}) : values);
}

/// Undoes pad_rows().
inline at::Tensor without_padding(const at::Tensor& values, int64_t width) {
  return values.size(-1) > width ? values.narrow(-1, 0, width) : values;
}

}  // namespace lockstep::ops
