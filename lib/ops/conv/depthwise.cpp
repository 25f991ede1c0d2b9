// Depthwise convolution, one line of an image at a time. The source lines that a line needs are packed into a small
// ring, with zeros around them. The inner loops then know nothing of padding, number types or the number of axes.

#include <ATen/ATen.h>

#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/conv/depthwise_simd.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

constexpr auto kStrip = static_cast<int64_t>(simd::kStrip);

struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  /// The input position that a tap of this output position reads, which may be padding.
  int64_t read_by(int64_t position, int64_t tap) const { return position * stride + tap * dilation - padding; }

  /// The output position whose tap reads this input position. There may be none, and it may be outside the output.
  std::optional<int64_t> reader_of(int64_t position, int64_t tap) const {
    const int64_t scaled = position + padding - tap * dilation;
    return scaled % stride == 0 ? std::optional(scaled / stride) : std::nullopt;
  }

  /// The position that a pass reads for a tap, or -1. The input's gradient reads the output's.
  int64_t source_of(int64_t position, int64_t tap, bool is_backwards) const {
    const int64_t source = is_backwards ? reader_of(position, tap).value_or(-1) : read_by(position, tap);
    return source >= 0 && source < (is_backwards ? output : input) ? source : -1;
  }

  int64_t reach() const { return (taps - 1) * dilation + 1; }
};

simd::ImageLine line_of(const at::Tensor& images, int64_t line) {
  const size_t channels = images.size(1);
  const size_t pixels = images.size(-1);
  return {static_cast<char*>(images.data_ptr()) + line * pixels * channels * images.element_size(), is_bf16(images),
          pixels, channels, channels};
}

/// The packed lines that one thread has used last.
class Ring {
 public:
  /// `margin` is the number of zero pixels on each side of a line.
  Ring(const at::Tensor& images, int64_t slots, int64_t margin)
      : images_(images),
        margin_(margin),
        // An odd number of cache lines, so that the strips do not compete for the same sets of the cache.
        strip_stride_(((images.size(-1) + 2 * margin + 2 * static_cast<int64_t>(simd::kPixelsOverread)) | 1) * kStrip),
        slot_size_(divide_up(images.size(1), kStrip) * strip_stride_),
        held_(slots, -1) {
    thread_local ThreadScratch scratch;
    memory_ = scratch.room_for<float>(slots * slot_size_);
    std::fill_n(memory_, slots * slot_size_, 0.0F);
  }

  size_t strip_stride() const { return strip_stride_; }

  /// Returns the line's first pixel. It stays valid until the slot is asked for another line.
  const float* fetch(int64_t line, int64_t slot) {
    float* const packed = memory_ + slot * slot_size_ + margin_ * kStrip;
    if (std::exchange(held_[slot], line) != line) simd::pack_line(line_of(images_, line), packed, strip_stride_);
    return packed;
  }

 private:
  const at::Tensor& images_;
  int64_t margin_;
  int64_t strip_stride_;
  int64_t slot_size_;
  std::vector<int64_t> held_;
  float* memory_;
};

class DepthwiseKernel : public ConvolutionKernel {
 public:
  explicit DepthwiseKernel(const ConvolutionProblem& problem)
      : images_(problem.input[0]), channels_(problem.input[1]), strips_(divide_up(channels_, kStrip)) {
    const auto& [input, weight, output, geometry] = problem;
    const std::array axes{&z_, &y_, &x_};
    for (size_t i = 0; i < geometry.stride.size(); ++i) {
      *axes[axes.size() - geometry.stride.size() + i] = {input[i + 2],       output[i + 2],       weight[i + 2],
                                                         geometry.stride[i], geometry.padding[i], geometry.dilation[i]};
    }
    filter_size_ = z_.taps * y_.taps * x_.taps;
  }

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    const at::Tensor filters = packed_filters(weight);
    for_each_line(input, /*is_backwards=*/false, [&](int64_t /*share*/, int64_t line, simd::LineTaps taps, int64_t) {
      taps.filters = floats(filters);
      simd::apply_taps(taps, line_of(output, line));
    });
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    const at::Tensor filters = packed_filters(weight);
    for_each_line(grad_output, /*is_backwards=*/true,
                  [&](int64_t /*share*/, int64_t line, simd::LineTaps taps, int64_t phase) {
                    simd::ImageLine pixels = line_of(grad_input, line);
                    pixels.values = static_cast<char*>(pixels.values) + phase * channels_ * grad_input.element_size();
                    pixels.pixels = divide_up(x_.input - phase, x_.stride);
                    pixels.pixel_stride *= x_.stride;
                    taps.filters = floats(filters);
                    simd::apply_taps(taps, pixels);
                  });
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    const at::Tensor sums = at::zeros({shares(), strips_, filter_size_, kStrip}, at::kFloat);
    for_each_line(input, /*is_backwards=*/false, [&](int64_t share, int64_t line, simd::LineTaps taps, int64_t) {
      taps.filters = floats(sums, share * sums.stride(0));
      simd::differentiate_taps(taps, line_of(grad_output, line));
    });
    const at::Tensor totals = sums.size(0) > 1 ? sums.sum(0) : sums;
    for_each_weight(
        [to = floats(grad_weight), from = floats(totals)](int64_t i, int64_t packed) { to[i] = from[packed]; });
  }

 private:
  /// Calls body(index in the weight, index in the packed filters).
  template <class Body>
  void for_each_weight(const Body& body) const {
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t tap = 0; tap < filter_size_; ++tap)
        body(c * filter_size_ + tap, (c / kStrip * filter_size_ + tap) * kStrip + c % kStrip);
    }
  }

  at::Tensor packed_filters(const at::Tensor& weight) const {
    at::Tensor filters = at::zeros({strips_, filter_size_, kStrip}, at::kFloat);
    for_each_weight([to = floats(filters), from = floats(weight)](int64_t i, int64_t packed) { to[packed] = from[i]; });
    return filters;
  }

  int64_t shares() const {
    constexpr int64_t kProductsWorthAThread = 1 << 17;
    return threads_for(images_ * z_.output * y_.output * x_.output * channels_ * filter_size_, kProductsWorthAThread);
  }

  /// A tap along a line, and the source pixel that it reads for the first output.
  struct Column {
    int64_t tap;
    int64_t pixel;
  };

  /// Under a stride, neighbouring pixels of the input are read by different taps, so its gradient has one list for the
  /// even pixels and one for the odd pixels. The other passes have one list.
  std::vector<std::vector<Column>> columns_by_phase(bool is_backwards) const {
    std::vector<std::vector<Column>> phases(is_backwards ? std::min(x_.stride, x_.input) : 1);
    for (int64_t phase = 0; phase < std::ssize(phases); ++phase) {
      for (int64_t tap = 0; tap < x_.taps; ++tap) {
        if (const auto pixel = is_backwards ? x_.reader_of(phase, tap) : x_.read_by(0, tap))
          phases[phase].push_back({tap, *pixel});
      }
    }
    return phases;
  }

  /// Calls body(share, line, its taps, phase) for each line of the output, or of the input if `is_backwards`.
  template <class Body>
  void for_each_line(const at::Tensor& source, bool is_backwards, const Body& body) const {
    const auto [depth, height] = is_backwards ? std::pair(z_.input, y_.input) : std::pair(z_.output, y_.output);
    const int64_t source_depth = is_backwards ? z_.output : z_.input;
    const int64_t source_height = is_backwards ? y_.output : y_.input;
    const int64_t slots_each = std::min(y_.reach(), source_height);
    const std::vector<std::vector<Column>> phases = columns_by_phase(is_backwards);
    const size_t step = is_backwards ? 1 : x_.stride;

    for_each_share(
        images_ * depth * height, shares(),
        [&, depth = depth, height = height](int64_t share, int64_t begin, int64_t end) {
          Ring ring(source, z_.taps * slots_each, is_backwards ? x_.reach() : x_.padding);
          std::vector<simd::LineTap> rows;
          std::vector<simd::LineTap> taps;
          for (int64_t line = begin; line < end; ++line) {
            rows.clear();
            for (int64_t i = 0; i < z_.taps; ++i) {
              const int64_t z = z_.source_of(line / height % depth, i, is_backwards);
              const int64_t first_line = (line / height / depth * source_depth + z) * source_height;
              for (int64_t j = 0; z >= 0 && j < y_.taps; ++j) {
                if (const int64_t y = y_.source_of(line % height, j, is_backwards); y >= 0)
                  rows.push_back(
                      {ring.fetch(first_line + y, i * slots_each + y % slots_each), size_t(i * y_.taps + j)});
              }
            }
            for (int64_t phase = 0; phase < std::ssize(phases); ++phase) {
              taps.clear();
              for (const simd::LineTap& row : rows) {
                for (const auto& [tap, pixel] : phases[phase])
                  taps.push_back({row.source + pixel * kStrip, row.index * x_.taps + tap});
              }
              body(share, line, simd::LineTaps{taps, ring.strip_stride(), step, nullptr, size_t(filter_size_)}, phase);
            }
          }
        });
  }

  int64_t images_;
  int64_t channels_;
  int64_t strips_;
  Axis z_;
  Axis y_;
  Axis x_;
  int64_t filter_size_;
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_depthwise_kernel(const ConvolutionProblem& problem) {
  const auto& [input, weight, output, geometry] = problem;
  const bool serves = geometry.groups == input[1] && geometry.groups == output[1] && geometry.stride.size() <= 3 &&
                      geometry.stride.back() <= 2;
  return serves ? std::make_shared<DepthwiseKernel>(problem) : nullptr;
}

}  // namespace lockstep::ops
