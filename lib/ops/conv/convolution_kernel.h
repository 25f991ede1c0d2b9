#pragma once

// The algorithms behind ops::convolution. All tensors are float32 on the CPU with channels innermost, weights too.

#include <algorithm>
#include <memory>

#include "lib/ops/convolution.h"

namespace lockstep::ops {

struct ConvolutionProblem {
  std::vector<int64_t> input;
  std::vector<int64_t> weight;
  std::vector<int64_t> output;
  ConvolutionGeometry geometry;
};

/// Prepared for one problem. It fills its last argument.
class ConvolutionKernel {
 public:
  virtual ~ConvolutionKernel() = default;
  virtual void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const = 0;
  virtual void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                              const at::Tensor& grad_input) const = 0;
  virtual void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                               const at::Tensor& grad_weight) const = 0;
  /// Fills both, for a kernel that can share work between them.
  virtual void backward(const at::Tensor& grad_output, const at::Tensor& input, const at::Tensor& weight,
                        const at::Tensor& grad_input, const at::Tensor& grad_weight) const {
    backward_weight(grad_output, input, grad_weight);
    backward_input(grad_output, weight, grad_input);
  }
};

inline bool all_are(at::IntArrayRef values, int64_t expected) {
  return std::ranges::count(values, expected) == std::ssize(values);
}

/// A 3x3 whose dilation is as wide as the map has padding under all its other taps.
inline bool meets_only_its_centre(at::IntArrayRef input, at::IntArrayRef weight, const ConvolutionGeometry& geometry) {
  return input.size() == 4 && weight.size() == 4 && all_are(weight.slice(2), 3) &&
         geometry.padding == geometry.dilation && geometry.dilation[0] >= input[2] && geometry.dilation[1] >= input[3];
}

// Each returns null for a problem that it does not serve.

/// 1x1, or what meets only its centre, as a matrix product, which needs no change of layout.
std::shared_ptr<ConvolutionKernel> make_pointwise_kernel(const ConvolutionProblem& problem);

/// Any 2D one, as a matrix product over the unfolded input.
std::shared_ptr<ConvolutionKernel> make_unfolded_kernel(const ConvolutionProblem& problem);

/// A 2D one without dilation, to a multiple of 16 channels, as products that read the image in place. For
/// backward_input(), the input too must have such a multiple.
std::shared_ptr<ConvolutionKernel> make_sliding_kernel(const ConvolutionProblem& problem);

/// 3x3, 1x3x3 or 3x3x3 that keeps the size, or 3x3 without padding; channel counts that are multiples of 16, and enough
/// pixels.
std::shared_ptr<ConvolutionKernel> make_winograd_kernel(const ConvolutionProblem& problem);

/// All but strided 1x1, if the build has oneDNN.
std::shared_ptr<ConvolutionKernel> make_onednn_kernel(const ConvolutionProblem& problem);

}  // namespace lockstep::ops
