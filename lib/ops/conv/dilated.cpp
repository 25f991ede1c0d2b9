// Two ways to save arithmetic in a dilated 3x3 convolution that keeps the size.

#include <ATen/ATen.h>

#include "lib/core/bytes.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/gemm/product.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

/// The pixels whose coordinates are equal modulo the dilation form a small image, which meets no other pixels. On those
/// images, the convolution has no dilation.
class InterleavedKernel : public ConvolutionKernel {
 public:
  InterleavedKernel(const ConvolutionProblem& problem, ConvolutionProblem plain,
                    std::shared_ptr<ConvolutionKernel> kernel)
      : step_(problem.geometry.dilation[0]), plain_(std::move(plain)), kernel_(std::move(kernel)) {}

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    const at::Tensor result = empty_channels_innermost(plain_.output, at::kFloat);
    kernel_->forward(separate(input, plain_.input), weight, result);
    interleave(result, output);
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    const at::Tensor result = empty_channels_innermost(plain_.input, at::kFloat);
    kernel_->backward_input(separate(grad_output, plain_.output), weight, result);
    interleave(result, grad_input);
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    kernel_->backward_weight(separate(grad_output, plain_.output), separate(input, plain_.input), grad_weight);
  }

  void backward(const at::Tensor& grad_output, const at::Tensor& input, const at::Tensor& weight,
                const at::Tensor& grad_input, const at::Tensor& grad_weight) const override {
    const at::Tensor result = empty_channels_innermost(plain_.input, at::kFloat);
    kernel_->backward(separate(grad_output, plain_.output), separate(input, plain_.input), weight, result, grad_weight);
    interleave(result, grad_input);
  }

 private:
  /// Calls body(pixels of the whole images, the same pixels among the small images).
  template <class Body>
  void for_each_phase(const at::Tensor& whole, const at::Tensor& small, const Body& body) const {
    for (int64_t phase = 0; phase < step_ * step_; ++phase) {
      const at::Tensor pixels =
          whole.slice(2, phase / step_, std::nullopt, step_).slice(3, phase % step_, std::nullopt, step_);
      body(pixels, small.narrow(0, phase * whole.size(0), whole.size(0))
                       .narrow(2, 0, pixels.size(2))
                       .narrow(3, 0, pixels.size(3)));
    }
  }

  at::Tensor separate(const at::Tensor& whole, at::IntArrayRef sizes) const {
    at::Tensor small = empty_channels_innermost(sizes, at::kFloat);
    if (small.numel() > whole.numel()) small.zero_();
    for_each_phase(whole, small, [](const at::Tensor& from, const at::Tensor& to) { to.copy_(from); });
    return small;
  }

  void interleave(const at::Tensor& small, const at::Tensor& whole) const {
    for_each_phase(whole, small, [](const at::Tensor& to, const at::Tensor& from) { to.copy_(from); });
  }

  int64_t step_;
  ConvolutionProblem plain_;
  std::shared_ptr<ConvolutionKernel> kernel_;
};

/// With a wide dilation, most taps fall on padding. This multiplies each tap only where it meets the image.
class TapwiseKernel : public ConvolutionKernel {
 public:
  explicit TapwiseKernel(const ConvolutionProblem& problem) : step_(problem.geometry.dilation[0]) {}

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    multiply(as_rows(input), matrix_of(weight, 0, 0).t(), as_rows(output));
    for_each_outer_tap(input, output, [&](int64_t y, int64_t x, const at::Tensor& from, const at::Tensor& to) {
      add_rows(product(as_rows(from), matrix_of(weight, y, x).t()), to);
    });
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    multiply(as_rows(grad_output), matrix_of(weight, 0, 0), as_rows(grad_input));
    for_each_outer_tap(grad_input, grad_output,
                       [&](int64_t y, int64_t x, const at::Tensor& to, const at::Tensor& from) {
                         add_rows(product(as_rows(from), matrix_of(weight, y, x)), to);
                       });
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    if (step_ >= std::min(input.size(2), input.size(3))) grad_weight.zero_();
    sum_outer_products(as_rows(grad_output), as_rows(input), matrix_of(grad_weight, 0, 0));
    for_each_outer_tap(input, grad_output, [&](int64_t y, int64_t x, const at::Tensor& values, const at::Tensor& grad) {
      sum_outer_products(as_rows(grad), as_rows(values), matrix_of(grad_weight, y, x));
    });
  }

 private:
  /// Copies if the images are a part of larger ones.
  static at::Tensor as_rows(const at::Tensor& images) { return images.movedim(1, -1).flatten(0, 2); }
  static void add_rows(const at::Tensor& rows, const at::Tensor& images) {
    images.movedim(1, -1).add_(rows.view({images.size(0), images.size(2), images.size(3), -1}));
  }
  /// The [outputs, inputs] of the tap at that distance from the centre.
  static at::Tensor matrix_of(const at::Tensor& weight, int64_t y, int64_t x) {
    return weight.select(3, x + 1).select(2, y + 1);
  }

  /// Calls body(y, x, the input pixels that the tap reads, the output pixels that read them).
  template <class Body>
  void for_each_outer_tap(const at::Tensor& input, const at::Tensor& output, const Body& body) const {
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t y = tap / 3 - 1;
      const int64_t x = tap % 3 - 1;
      const int64_t height = input.size(2) - std::abs(y) * step_;
      const int64_t width = input.size(3) - std::abs(x) * step_;
      if ((y == 0 && x == 0) || height <= 0 || width <= 0) continue;
      const auto part = [&](const at::Tensor& images, int64_t sign) {
        return images.narrow(2, y == sign ? step_ : 0, height).narrow(3, x == sign ? step_ : 0, width);
      };
      body(y, x, part(input, 1), part(output, -1));
    }
  }

  int64_t step_;
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_dilated_kernel(const ConvolutionProblem& problem) {
  constexpr int64_t kFewestChannels = 32;  // With fewer, the copies would cost what is saved.
  const auto& [input, weight, output, geometry] = problem;
  const int64_t step = geometry.dilation[0];
  const bool serves = at::IntArrayRef(weight).slice(2).equals({3, 3}) && step > 1 && all_are(geometry.dilation, step) &&
                      all_are(geometry.padding, step) && all_are(geometry.stride, 1) &&
                      std::min(weight[0], weight[1]) >= kFewestChannels;
  if (!serves || meets_only_its_centre(input, weight, geometry)) return nullptr;

  const auto small = [&](const std::vector<int64_t>& sizes) {
    return std::vector{sizes[0] * step * step, sizes[1], divide_up(sizes[2], step), divide_up(sizes[3], step)};
  };
  const ConvolutionProblem plain{small(input), weight, small(output), {{1, 1}, {1, 1}, {1, 1}}};
  // In multiplications for each pair of channels. A Winograd tile of 4 x 4 takes 36, and its transforms about 12 more.
  const auto taps_along = [&](int64_t size) { return size + 2 * std::max<int64_t>(size - step, 0); };
  const int64_t by_taps = taps_along(input[2]) * taps_along(input[3]);
  const int64_t by_tiles = 48 * step * step * divide_up(plain.input[2], 4) * divide_up(plain.input[3], 4);
  if (const auto winograd = by_tiles < by_taps ? make_winograd_kernel(plain) : nullptr)
    return std::make_shared<InterleavedKernel>(problem, plain, winograd);
  return 4 * by_taps < 3 * 9 * input[2] * input[3] ? std::make_shared<TapwiseKernel>(problem) : nullptr;
}

}  // namespace lockstep::ops
