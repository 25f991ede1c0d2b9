#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

/// One entry for each spatial axis.
struct ConvolutionGeometry {
  std::vector<int64_t> stride;
  std::vector<int64_t> padding;
  std::vector<int64_t> dilation;
  int64_t groups = 1;
};

/// Without bias; differentiable. input [N, I, spatial...], weight [O, I / groups, kernel...] -> [N, O, spatial...].
/// The algorithm follows from shape and instruction set, never from timing, so a resumed run repeats its bits.
at::Tensor convolution(const at::Tensor& input, const at::Tensor& weight, const ConvolutionGeometry& geometry);

at::Tensor convolution_reference(const at::Tensor& input, const at::Tensor& weight,
                                 const ConvolutionGeometry& geometry);

}  // namespace lockstep::ops
