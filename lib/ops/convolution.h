#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace lockstep::ops {

/// `stride`, `padding` and `dilation` have one entry for each spatial axis.
struct ConvolutionGeometry {
  std::vector<int64_t> stride;
  std::vector<int64_t> padding;
  std::vector<int64_t> dilation;
  int64_t groups = 1;
};

/// A differentiable convolution without bias: input [N, I, spatial...], weight [O, I / groups, kernel...] -> [N, O,
/// spatial...]. The algorithm is chosen from the shapes and the instruction set, never by timing, so a resumed run
/// gives bitwise identical results.
at::Tensor convolution(const at::Tensor& input, const at::Tensor& weight, const ConvolutionGeometry& geometry);

at::Tensor convolution_reference(const at::Tensor& input, const at::Tensor& weight,
                                 const ConvolutionGeometry& geometry);

/// The transposed convolution, without bias: input [N, I, spatial...], weight [I, O / groups, kernel...] -> [N, O,
/// spatial...]. `output_padding` has one entry for each spatial axis. Differentiable.
at::Tensor transposed_convolution(const at::Tensor& input, const at::Tensor& weight,
                                  const ConvolutionGeometry& geometry, at::IntArrayRef output_padding);

at::Tensor transposed_convolution_reference(const at::Tensor& input, const at::Tensor& weight,
                                            const ConvolutionGeometry& geometry, at::IntArrayRef output_padding);

}  // namespace lockstep::ops
