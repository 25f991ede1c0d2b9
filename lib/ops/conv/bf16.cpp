// A convolution in bfloat16, as a correlation on a grid (see bf16/grid.h). A stride splits the input into phases, such
// as its even and its odd columns, each of which has the resolution of the output.

#include <ATen/ATen.h>

#include "lib/core/bytes.h"
#include "lib/ops/bf16/correlation.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/support/kept_weights.h"

namespace lockstep::ops {
namespace {

using bf16::Axes;
using bf16::Pixels;

class Bf16Kernel : public ConvolutionKernel {
 public:
  explicit Bf16Kernel(const ConvolutionProblem& problem) : taps_{{}} {
    const auto& [input, weight, output, geometry] = problem;
    for (size_t i = 0; i < geometry.stride.size(); ++i) {
      const size_t axis = strides_.size() - geometry.stride.size() + i;
      const int64_t stride = strides_[axis] = geometry.stride[i];
      std::vector<PlacedTap> longer;
      for (PlacedTap tap : taps_) {
        const int64_t earlier_axes = tap.index * weight[i + 2];
        for (int64_t k = 0; k < weight[i + 2]; ++k) {
          const int64_t reach = k * geometry.dilation[i] - geometry.padding[i];
          tap.index = earlier_axes + k;
          tap.phase[axis] = (reach % stride + stride) % stride;
          tap.shift[axis] = (reach - tap.phase[axis]) / stride;
          // Taps that only ever fall on padding are left out, which matters on small maps and with wide dilations.
          const int64_t pixels_in_phase = divide_up(input[i + 2] - tap.phase[axis], stride);
          if (std::max<int64_t>(tap.shift[axis], 0) < std::min(pixels_in_phase, tap.shift[axis] + output[i + 2]))
            longer.push_back(tap);
        }
      }
      taps_ = std::move(longer);
    }
  }

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    bf16::correlate(forward_problem(input, weight, output));
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    bf16::Correlation problem{{Pixels::of_images(grad_output)}, {}, is_parameter(weight)};
    const Pixels all_phases = Pixels::of_images(grad_input);
    for (int64_t i = 0; i < strides_[1] * strides_[2] * strides_[3]; ++i) {
      const Axes phase{0, i / strides_[3] / strides_[2], i / strides_[3] % strides_[2], i % strides_[3]};
      bf16::Output output{all_phases.every(strides_, phase)};
      for (const auto& [index, of_phase, shift] : taps_) {
        if (of_phase != phase) continue;
        output.taps.push_back(
            {0, {0, -shift[1], -shift[2], -shift[3]}, matrix_of(weight, index), filter_size(weight), 1});
      }
      if (!output.pixels.is_empty()) problem.outputs.push_back(std::move(output));
    }
    bf16::correlate(problem);
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    if (std::ssize(taps_) * grad_weight.size(1) < filter_size(grad_weight)) grad_weight.zero_();
    bf16::differentiate_matrices(forward_problem(input, grad_weight, grad_output));
  }

 private:
  /// Output pixel p reads pixel p + shift of the phase.
  struct PlacedTap {
    int64_t index = 0;
    Axes phase{};
    Axes shift{};
  };

  static int64_t filter_size(const at::Tensor& weight) { return weight.numel() / weight.size(0); }
  static float* matrix_of(const at::Tensor& weight, int64_t tap) {
    return weight.data_ptr<float>() + tap * weight.size(1);
  }

  bf16::Correlation forward_problem(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const {
    bf16::Correlation problem{{}, {{Pixels::of_images(output)}}, is_parameter(weight)};
    std::vector<Axes> phases;
    for (const auto& [index, phase, shift] : taps_) {
      const size_t source = std::ranges::find(phases, phase) - phases.begin();
      if (source == phases.size()) {
        phases.push_back(phase);
        problem.sources.push_back(Pixels::of_images(input).every(strides_, phase));
      }
      problem.outputs[0].taps.push_back({source, shift, matrix_of(weight, index), 1, filter_size(weight)});
    }
    return problem;
  }

  Axes strides_{1, 1, 1, 1};
  std::vector<PlacedTap> taps_;
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_bf16_kernel(const ConvolutionProblem& problem) {
  return problem.input.size() <= 5 ? std::make_shared<Bf16Kernel>(problem) : nullptr;
}

}  // namespace lockstep::ops
