#include <ATen/ATen.h>

#include <algorithm>

#include "lib/core/bytes.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/gemm/product.h"
#include "lib/ops/support/parallel.h"

namespace lockstep::ops {
namespace {

/// [positions, channels]
at::Tensor as_rows(const at::Tensor& values) {
  return values.as_strided({values.numel() / values.size(1), values.size(1)}, {values.size(1), 1});
}

/// [outputs, taps * inputs]
at::Tensor as_filters(const at::Tensor& weight) {
  const int64_t length = weight.numel() / weight.size(0);
  return weight.as_strided({weight.size(0), length}, {length, 1});
}

/// [outputs, inputs] of the middle tap
at::Tensor centre_of(const at::Tensor& weight) {
  const at::Tensor filters = as_filters(weight);
  return filters.narrow(1, (filters.size(1) - weight.size(1)) / 2, weight.size(1));
}

/// 1x1 with stride 1: the input already is its unfolded form.
class PointwiseKernel : public ConvolutionKernel {
 public:
  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    multiply(as_rows(input), centre_of(weight).t(), as_rows(output));
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    multiply(as_rows(grad_output), centre_of(weight), as_rows(grad_input));
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    if (grad_weight.numel() > centre_of(grad_weight).numel()) grad_weight.zero_();
    sum_outer_products(as_rows(grad_output), as_rows(input), centre_of(grad_weight));
  }
};

/// Copies each output position's receptive field into a row, a few images at a time so that the rows stay in cache.
class UnfoldedKernel : public ConvolutionKernel {
 public:
  explicit UnfoldedKernel(ConvolutionProblem problem)
      : problem_(std::move(problem)),
        positions_(problem_.output[2] * problem_.output[3]),
        row_length_(problem_.weight[1] * problem_.weight[2] * problem_.weight[3]) {
    // With fewer rows than filters, reading the weights again for each group would cost more than it saves.
    constexpr int64_t kCachedFloats = 1 << 16;
    const int64_t rows = std::max(kCachedFloats / row_length_, 2 * problem_.weight[0]);
    group_ = std::min(problem_.input[0], std::max<int64_t>(1, rows / positions_) * at::get_num_threads());
  }

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    for_each_group([&](int64_t first, int64_t images, const at::Tensor& rows) {
      unfold(input.narrow(0, first, images), rows);
      multiply(rows, as_filters(weight).t(), as_rows(output.narrow(0, first, images)));
    });
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    for_each_group([&](int64_t first, int64_t images, const at::Tensor& rows) {
      multiply(as_rows(grad_output.narrow(0, first, images)), as_filters(weight), rows);
      fold(rows, grad_input.narrow(0, first, images));
    });
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    for_each_group([&](int64_t first, int64_t images, const at::Tensor& rows) {
      unfold(input.narrow(0, first, images), rows);
      sum_outer_products(as_rows(grad_output.narrow(0, first, images)), rows, as_filters(grad_weight),
                         /*adds=*/first > 0);
    });
  }

 private:
  template <class Body>
  void for_each_group(const Body& body) const {
    const at::Tensor rows = at::empty({group_ * positions_, row_length_}, at::kFloat);
    for (int64_t first = 0; first < problem_.input[0]; first += group_) {
      const int64_t images = std::min(group_, problem_.input[0] - first);
      body(first, images, rows.narrow(0, 0, images * positions_));
    }
  }

  /// A range of the lines, or of the columns, of one image.
  struct Lines {
    int64_t begin;
    int64_t end;
  };

  /// Calls run(offset in the rows, offset in the image, float count) for each run of adjacent taps inside one image
  /// that belongs to one of the lines `of_output` and lies in one of the lines `of_input`.
  template <class Run>
  void for_each_run_of_taps(Lines of_output, Lines of_input, const Run& run) const {
    const auto& [in, kernel, out, geometry] = problem_;
    const int64_t channels = in[1];
    for (int64_t y = of_output.begin; y < of_output.end; ++y) {
      const int64_t top = y * geometry.stride[0] - geometry.padding[0];
      const auto [first_row, end_row] = taps_inside(top, 0, of_input);
      for (int64_t x = 0; first_row < end_row && x < out[3]; ++x) {
        const int64_t left = x * geometry.stride[1] - geometry.padding[1];
        const auto [first, end] = taps_inside(left, 1, {0, in[3]});
        const int64_t together = geometry.dilation[1] == 1 ? end - first : 1;
        for (int64_t r = first_row; r < end_row; ++r) {
          for (int64_t c = first; c < end; c += together) {
            run((y * out[3] + x) * row_length_ + (r * kernel[3] + c) * channels,
                ((top + r * geometry.dilation[0]) * in[3] + left + c * geometry.dilation[1]) * channels,
                together * channels);
          }
        }
      }
    }
  }

  /// Returns the range of taps along an axis that fall inside `range`, if the first tap is at `start`.
  std::pair<int64_t, int64_t> taps_inside(int64_t start, size_t axis, Lines range) const {
    const int64_t step = problem_.geometry.dilation[axis];
    const auto taps_before = [&](int64_t place) {
      const int64_t room = std::max<int64_t>(0, place - start);
      return std::min(problem_.weight[axis + 2], step == 1 ? room : divide_up(room, step));
    };
    return {taps_before(range.begin), taps_before(range.end)};
  }

  /// Divides `lines_each` lines of each image among the threads. Calls body(an image, its rows, some of its lines).
  template <class Body>
  void for_each_band(const at::Tensor& images, const at::Tensor& rows, int64_t lines_each, const Body& body) const {
    constexpr int64_t kFloatsWorthAThread = 1 << 13;
    auto* const all_images = images.data_ptr<float>();
    auto* const all_rows = rows.data_ptr<float>();
    const int64_t image_floats = images.numel() / images.size(0);
    const int64_t threads = threads_for(rows.numel(), kFloatsWorthAThread);
    for_each_share(images.size(0) * lines_each, threads, [&](int64_t /*share*/, int64_t begin, int64_t end) {
      for_each_run(begin, end, lines_each, [&](int64_t n, int64_t first, int64_t count) {
        body(all_images + n * image_floats, all_rows + n * positions_ * row_length_, Lines{first, first + count});
      });
    });
  }

  void unfold(const at::Tensor& images, const at::Tensor& rows) const {
    const int64_t line = problem_.output[3] * row_length_;
    for_each_band(images, rows, problem_.output[2], [&](const float* image, float* out, Lines lines) {
      if (!all_are(problem_.geometry.padding, 0)) std::fill(out + lines.begin * line, out + lines.end * line, 0.0F);
      for_each_run_of_taps(lines, {0, problem_.input[2]}, [&](int64_t to, int64_t from, int64_t count) {
        std::copy_n(image + from, count, out + to);
      });
    });
  }

  void fold(const at::Tensor& rows, const at::Tensor& images) const {
    const int64_t line = problem_.input[3] * problem_.input[1];
    for_each_band(images, rows, problem_.input[2], [&](float* image, const float* in, Lines lines) {
      std::fill(image + lines.begin * line, image + lines.end * line, 0.0F);
      for_each_run_of_taps({0, problem_.output[2]}, lines, [&](int64_t from, int64_t to, int64_t count) {
        simd::add_to(image + to, in + from, count);
      });
    });
  }

  ConvolutionProblem problem_;
  int64_t positions_;
  int64_t row_length_;
  int64_t group_ = 1;
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_pointwise_kernel(const ConvolutionProblem& problem) {
  const auto& [input, weight, output, geometry] = problem;
  const bool is_1x1 = all_are(at::IntArrayRef(weight).slice(2), 1) && all_are(geometry.padding, 0);
  const bool serves = all_are(geometry.stride, 1) && (is_1x1 || meets_only_its_centre(input, weight, geometry));
  return serves ? std::make_shared<PointwiseKernel>() : nullptr;
}

std::shared_ptr<ConvolutionKernel> make_unfolded_kernel(const ConvolutionProblem& problem) {
  return problem.input.size() == 4 ? std::make_shared<UnfoldedKernel>(problem) : nullptr;
}

}  // namespace lockstep::ops
