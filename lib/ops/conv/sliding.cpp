// A convolution as matrix multiplications that read the image in place. With channels last, one row of the filter
// covers one contiguous run of floats, and the runs of neighbouring outputs are evenly spaced. Only padding needs a
// copy, of one image at a time.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>

#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/conv/lookahead.h"
#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

class SlidingKernel : public ConvolutionKernel {
 public:
  explicit SlidingKernel(const ConvolutionProblem& problem)
      : images_(problem.input[0]),
        shares_(std::min<int64_t>(images_, at::get_num_threads())),
        height_(problem.input[2]),
        line_(problem.input[3] * problem.input[1]),
        margin_(problem.geometry.padding[1] * problem.input[1]),
        padded_line_(line_ + 2 * margin_),
        top_(problem.geometry.padding[0]),
        filter_height_(problem.weight[2]),
        run_(problem.weight[3] * problem.input[1]),
        step_across_(problem.geometry.stride[1] * problem.input[1]),
        step_down_(problem.geometry.stride[0] * padded_line_),
        outputs_(problem.output[1]),
        output_height_(problem.output[2]),
        output_width_(problem.output[3]) {}

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    const size_t length = filter_height_ * run_;
    const at::Tensor filters = at::empty({weight.numel()}, at::kFloat);
    simd::transpose(floats(weight), length, outputs_, length, floats(filters), outputs_);
    for_each_image([&](int64_t /*share*/, int64_t n, float* padded) {
      const float* const image = pad(image_of(input, n), padded);
      const float* const taps = floats(filters);
      float* const out = image_of(output, n);
      const Lookahead next = lookahead(input, n + 1, output_height_);
      for (size_t y = 0; y < output_height_; ++y) {
        next.fetch(static_cast<int64_t>(y));
        simd::multiply({output_width_, run_, outputs_, image + y * step_down_, step_across_, 1, taps, outputs_,
                        out + y * output_line(), outputs_, false, filter_height_, padded_line_});
      }
    });
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    for_each_image([&](int64_t /*share*/, int64_t n, float* padded) {
      float* const result = image_of(grad_input, n);
      float* const sums = is_padded() ? padded : result;
      const float* const grad = image_of(grad_output, n);
      const float* const taps = floats(weight);
      std::fill_n(sums, padded_floats(), 0.0F);
      const Lookahead to_write = lookahead(grad_input, n, filter_height_ * output_height_);
      for (size_t row = 0; row < filter_height_; ++row) {
        for (size_t y = 0; y < output_height_; ++y) {
          to_write.fetch(static_cast<int64_t>(row * output_height_ + y));
          simd::multiply({output_width_, outputs_, run_, grad + y * output_line(), outputs_, 1, taps + row * run_,
                          filter_height_ * run_, sums + y * step_down_ + row * padded_line_, step_across_, true});
        }
      }
      for (size_t y = 0; is_padded() && y < height_; ++y) std::copy_n(inside(padded, y), line_, result + y * line_);
    });
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    const at::Tensor sums = at::zeros({shares_, grad_weight.numel()}, at::kFloat);
    for_each_image([&](int64_t share, int64_t n, float* padded) {
      const float* const image = pad(image_of(input, n), padded);
      for (size_t row = 0; row < filter_height_; ++row) {
        simd::multiply({run_, output_width_, outputs_, image + row * padded_line_, 1, step_across_,
                        image_of(grad_output, n), outputs_, floats(sums, share * sums.size(1)) + row * run_ * outputs_,
                        outputs_, true, output_height_, step_down_});
      }
    });
    const size_t length = filter_height_ * run_;
    simd::transpose(floats(shares_ > 1 ? sums.sum(0) : sums), outputs_, length, outputs_, floats(grad_weight), length);
  }

 private:
  bool is_padded() const { return top_ > 0 || margin_ > 0; }
  size_t padded_floats() const { return (height_ + 2 * top_) * padded_line_; }
  size_t output_line() const { return output_width_ * outputs_; }
  float* image_of(const at::Tensor& values, int64_t n) const { return floats(values, values.numel() / images_ * n); }
  float* inside(float* padded, size_t y) const { return padded + (top_ + y) * padded_line_ + margin_; }

  /// Prefetches for the copy into or out of the padded image.
  Lookahead lookahead(const at::Tensor& values, int64_t n, size_t parts) const {
    if (!is_padded() || n == images_) return {};
    return {image_of(values, n), values.numel() / images_, static_cast<int64_t>(parts)};
  }

  const float* pad(const float* image, float* padded) const {
    if (!is_padded()) return image;
    for (size_t y = 0; y < height_; ++y) std::copy_n(image + y * line_, line_, inside(padded, y));
    return padded;
  }

  /// Calls body(share, image, padded) for each image. A share is one thread's range of images, and `padded` is that
  /// thread's buffer for a padded image, initially zero.
  template <class Body>
  void for_each_image(const Body& body) const {
    at::parallel_for(0, shares_, 1, [&](int64_t begin, int64_t end) {
      const at::Tensor padded = at::zeros({is_padded() ? static_cast<int64_t>(padded_floats()) : 0}, at::kFloat);
      for (int64_t share = begin; share < end; ++share) {
        for (int64_t n = share * images_ / shares_; n < (share + 1) * images_ / shares_; ++n)
          body(share, n, floats(padded));
      }
    });
  }

  int64_t images_;
  int64_t shares_;
  size_t height_;
  // Widths and steps are in floats.
  size_t line_;
  size_t margin_;
  size_t padded_line_;
  size_t top_;
  size_t filter_height_;
  size_t run_;
  size_t step_across_;
  size_t step_down_;
  size_t outputs_;
  size_t output_height_;
  size_t output_width_;
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_sliding_kernel(const ConvolutionProblem& problem) {
  const bool serves = problem.input.size() == 4 && all_are(problem.geometry.dilation, 1) && problem.output[1] % 16 == 0;
  return serves ? std::make_shared<SlidingKernel>(problem) : nullptr;
}

}  // namespace lockstep::ops
