#include <ATen/ATen.h>

#include <algorithm>

#include "lib/ops/convolution_kernel.h"

namespace lockstep::ops {
namespace {

/// [positions, channels]; for a weight, [outputs, inputs].
at::Tensor as_matrix(const at::Tensor& values) {
  return values.as_strided({values.numel() / values.size(1), values.size(1)}, {values.size(1), 1});
}

void multiply(const at::Tensor& left, const at::Tensor& right, at::Tensor product) { at::mm_out(product, left, right); }

class PointwiseKernel : public ConvolutionKernel {
 public:
  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    multiply(as_matrix(input), as_matrix(weight).t(), as_matrix(output));
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    multiply(as_matrix(grad_output), as_matrix(weight), as_matrix(grad_input));
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    multiply(as_matrix(grad_output).t(), as_matrix(input), as_matrix(grad_weight));
  }
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_pointwise_kernel(const ConvolutionProblem& problem) {
  const auto all_are = [](at::IntArrayRef values, int64_t expected) {
    return std::ranges::count(values, expected) == std::ssize(values);
  };
  const bool serves = all_are(at::IntArrayRef(problem.weight).slice(2), 1) && all_are(problem.geometry.stride, 1) &&
                      all_are(problem.geometry.padding, 0);
  return serves ? std::make_shared<PointwiseKernel>() : nullptr;
}

}  // namespace lockstep::ops
