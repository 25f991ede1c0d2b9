// A convolution as matrix multiplications that read the image in place. With channels last, one row of the filter
// covers one contiguous run of floats, and the runs of neighbouring outputs are evenly spaced. Only padding needs a
// copy. Each thread takes a range of lines, and works on the band of it that lies in one image at a time.

#include <ATen/ATen.h>

#include <algorithm>

#include "lib/ops/bf16/layout_simd.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/conv/lookahead.h"
#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

class SlidingKernel : public ConvolutionKernel {
 public:
  explicit SlidingKernel(const ConvolutionProblem& problem)
      : images_(problem.input[0]),
        height_(problem.input[2]),
        line_(problem.input[3] * problem.input[1]),
        margin_(problem.geometry.padding[1] * problem.input[1]),
        padded_line_(line_ + 2 * margin_),
        top_(problem.geometry.padding[0]),
        filter_height_(problem.weight[2]),
        run_(problem.weight[3] * problem.input[1]),
        step_across_(problem.geometry.stride[1] * problem.input[1]),
        lines_down_(problem.geometry.stride[0]),
        step_down_(lines_down_ * padded_line_),
        outputs_(problem.output[1]),
        output_height_(problem.output[2]),
        output_width_(problem.output[3]) {}

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    const size_t length = filter_height_ * run_;
    const at::Tensor filters = at::empty({weight.numel()}, at::kFloat);
    simd::transpose(floats(weight), length, outputs_, length, floats(filters), outputs_);
    for_each_band(output_height_, [&](int64_t /*share*/, const Band& band, float* padded) {
      const float* const lines = lines_under(band, input, padded);
      const float* const taps = floats(filters);
      float* const out = image_of(output, band.image) + band.first * output_line();
      const Lookahead next = lookahead(input, band.image + 1, band.count);
      for (size_t y = 0; y < band.count; ++y) {
        next.fetch(static_cast<int64_t>(y));
        simd::multiply({output_width_, run_, outputs_, lines + y * step_down_, step_across_, 1, taps, outputs_,
                        out + y * output_line(), outputs_, false, filter_height_, padded_line_});
      }
    });
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    for_each_band(height_, [&](int64_t /*share*/, const Band& band, float* padded) {
      float* const result = image_of(grad_input, band.image) + band.first * line_;
      float* const sums = is_padded() ? padded : result;
      const float* const grad = image_of(grad_output, band.image);
      const float* const taps = floats(weight);
      std::fill_n(sums, band.count * padded_line_, 0.0F);
      const Lookahead to_write = lookahead(grad_input, band.image, filter_height_ * output_height_);
      for (size_t row = 0; row < filter_height_; ++row) {
        for (size_t y = 0; y < output_height_; ++y) {
          const size_t line = y * lines_down_ + row - top_ - band.first;  // Lines above the band wrap around.
          if (line >= band.count) continue;
          to_write.fetch(static_cast<int64_t>(row * output_height_ + y));
          simd::multiply({output_width_, outputs_, run_, grad + y * output_line(), outputs_, 1, taps + row * run_,
                          filter_height_ * run_, sums + line * padded_line_, step_across_, true});
        }
      }
      for (size_t y = 0; is_padded() && y < band.count; ++y)
        std::copy_n(padded + y * padded_line_ + margin_, line_, result + y * line_);
    });
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    const int64_t each = grad_weight.numel();
    const int64_t shares = shares_of(output_height_);
    const at::Tensor sums = at::zeros({shares, each}, at::kFloat);
    for_each_band(output_height_, [&](int64_t share, const Band& band, float* padded) {
      const float* const lines = lines_under(band, input, padded);
      for (size_t row = 0; row < filter_height_; ++row) {
        simd::multiply({run_, output_width_, outputs_, lines + row * padded_line_, 1, step_across_,
                        image_of(grad_output, band.image) + band.first * output_line(), outputs_,
                        floats(sums, share * each) + row * run_ * outputs_, outputs_, true, band.count, step_down_});
      }
    });
    const auto length = static_cast<int64_t>(filter_height_ * run_);
    const auto outputs = static_cast<int64_t>(outputs_);
    for_each_share(length, shares, [&](int64_t /*share*/, int64_t begin, int64_t end) {
      float* const rows = floats(sums, begin * outputs);
      if (shares > 1) simd::sum_matrices({rows, shares, each, outputs}, end - begin, outputs, rows, outputs);
      simd::transpose(rows, outputs_, end - begin, outputs_, floats(grad_weight, begin), length);
    });
  }

 private:
  struct Band {
    int64_t image;
    size_t first;
    size_t count;
  };

  bool is_padded() const { return top_ > 0 || margin_ > 0; }
  size_t output_line() const { return output_width_ * outputs_; }
  float* image_of(const at::Tensor& values, int64_t n) const { return floats(values, values.numel() / images_ * n); }

  /// Prefetches for the copy into or out of the padded image.
  Lookahead lookahead(const at::Tensor& values, int64_t n, size_t parts) const {
    if (!is_padded() || n == images_) return {};
    return {image_of(values, n), values.numel() / images_, static_cast<int64_t>(parts)};
  }

  /// Returns the padded lines of the input that a band of output lines reads.
  const float* lines_under(const Band& band, const at::Tensor& input, float* padded) const {
    const float* const image = image_of(input, band.image);
    if (!is_padded()) return image + band.first * step_down_;
    for (size_t i = 0; i < (band.count - 1) * lines_down_ + filter_height_; ++i) {
      const size_t y = band.first * lines_down_ + i - top_;  // Lines above the image wrap around.
      float* const line = padded + i * padded_line_;
      std::fill_n(line, y < height_ ? margin_ : padded_line_, 0.0F);
      if (y < height_) std::fill_n(std::copy_n(image + y * line_, line_, line + margin_), margin_, 0.0F);
    }
    return padded;
  }

  int64_t shares_of(size_t lines_each) const {
    constexpr int64_t kProductsWorthAThread = 1 << 19;
    const auto products = static_cast<int64_t>(output_height_ * output_line() * filter_height_ * run_);
    return std::min(images_ * static_cast<int64_t>(lines_each), threads_for(images_ * products, kProductsWorthAThread));
  }

  /// Calls body(share, band, padded) for images of `lines_each` lines. `padded` has room for the padded input lines of
  /// a band.
  template <class Body>
  void for_each_band(size_t lines_each, const Body& body) const {
    const auto lines = static_cast<int64_t>(lines_each);
    for_each_share(images_ * lines, shares_of(lines_each), [&](int64_t share, int64_t begin, int64_t end) {
      const size_t padded_lines = std::min(height_ + 2 * top_, (end - begin) * lines_down_ + filter_height_);
      const at::Tensor padded =
          at::empty({is_padded() ? static_cast<int64_t>(padded_lines * padded_line_) : 0}, at::kFloat);
      for_each_run(begin, end, lines, [&](int64_t image, size_t first, size_t count) {
        body(share, Band{image, first, count}, floats(padded));
      });
    });
  }

  int64_t images_;
  size_t height_;
  // Widths and steps are in floats.
  size_t line_;
  size_t margin_;
  size_t padded_line_;
  size_t top_;
  size_t filter_height_;
  size_t run_;
  size_t step_across_;
  size_t lines_down_;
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
