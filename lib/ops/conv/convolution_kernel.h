#pragma once

// The algorithms behind ops::convolution. All tensors are on the CPU with channels innermost, weights too. They are
// float32, except with the two kernels for bfloat16 at the end.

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

/// A convolution algorithm prepared for one problem. Each method writes its result to its last argument.
class ConvolutionKernel {
 public:
  virtual ~ConvolutionKernel() = default;
  virtual void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const = 0;
  virtual void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                              const at::Tensor& grad_input) const = 0;
  virtual void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                               const at::Tensor& grad_weight) const = 0;
  /// Computes both gradients. A kernel overrides it if it can share work between them.
  virtual void backward(const at::Tensor& grad_output, const at::Tensor& input, const at::Tensor& weight,
                        const at::Tensor& grad_input, const at::Tensor& grad_weight) const {
    backward_weight(grad_output, input, grad_weight);
    backward_input(grad_output, weight, grad_input);
  }
};

inline bool all_are(at::IntArrayRef values, int64_t expected) {
  return std::ranges::count(values, expected) == std::ssize(values);
}

/// Whether only the centre tap of a 3x3 kernel touches the input. That happens when the dilation is at least the size
/// of the feature map, so that all other taps fall on padding.
inline bool meets_only_its_centre(at::IntArrayRef input, at::IntArrayRef weight, const ConvolutionGeometry& geometry) {
  return input.size() == 4 && weight.size() == 4 && all_are(weight.slice(2), 3) &&
         geometry.padding == geometry.dilation && geometry.dilation[0] >= input[2] && geometry.dilation[1] >= input[3];
}

// Each of these factories returns null for a problem that its kernel does not support.

/// A 1x1 convolution, or one where only the centre tap matters, as a matrix multiplication without a change of layout.
std::shared_ptr<ConvolutionKernel> make_pointwise_kernel(const ConvolutionProblem& problem);

/// Any 2D convolution, as a matrix multiplication over the unfolded input (im2col).
std::shared_ptr<ConvolutionKernel> make_unfolded_kernel(const ConvolutionProblem& problem);

/// A 2D convolution without dilation, as matrix multiplications that read the image in place. The number of output
/// channels must be a multiple of 16; for backward_input(), so must the number of input channels.
std::shared_ptr<ConvolutionKernel> make_sliding_kernel(const ConvolutionProblem& problem);

/// Winograd's algorithm, for a 3x3, 1x3x3 or 3x3x3 convolution that keeps the size, or a 3x3 one without padding. It
/// needs enough channels and pixels to be worthwhile.
std::shared_ptr<ConvolutionKernel> make_winograd_kernel(const ConvolutionProblem& problem);

/// A dilated 3x3 convolution that keeps the size, if that can be done with fewer multiplications.
std::shared_ptr<ConvolutionKernel> make_dilated_kernel(const ConvolutionProblem& problem);

/// A convolution with one filter for each channel, and a stride of at most 2 along the last axis. The weights and their
/// gradient are float32, and the other tensors float32 or bfloat16. The arithmetic is float32.
std::shared_ptr<ConvolutionKernel> make_depthwise_kernel(const ConvolutionProblem& problem);

/// The convolution without groups that make_grouped_kernel() runs for each bundle of groups.
ConvolutionProblem bundle_of(const ConvolutionProblem& problem);
/// Any grouped convolution, given a kernel for bundle_of(problem). No other kernel but the depthwise one takes groups.
std::shared_ptr<ConvolutionKernel> make_grouped_kernel(const ConvolutionProblem& problem,
                                                       std::shared_ptr<ConvolutionKernel> of_bundle);

/// Any convolution except a strided 1x1, if the build has oneDNN.
std::shared_ptr<ConvolutionKernel> make_onednn_kernel(const ConvolutionProblem& problem);

/// Any convolution of up to three axes, with its operands rounded to bfloat16. The weights and their gradient are
/// float32. The other tensors are float32 or bfloat16, and may have gaps between their pixels.
std::shared_ptr<ConvolutionKernel> make_bf16_kernel(const ConvolutionProblem& problem);

/// Winograd's algorithm for the same tensors as make_bf16_kernel(), with its products in 16-bit integers.
std::shared_ptr<ConvolutionKernel> make_int16_winograd_kernel(const ConvolutionProblem& problem);

}  // namespace lockstep::ops
