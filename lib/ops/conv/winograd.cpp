// A 3x3 convolution as 36 matrix multiplications over transformed tiles, which needs a quarter of the multiplications.
// A 3x3x3 convolution does the same in each slice. A tile's slices are stored in consecutive rows, so that three of
// them form one row of the matrix without a copy.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>

#include "lib/core/bytes.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/conv/lookahead.h"
#include "lib/ops/conv/winograd_simd.h"
#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/gemm/matmul_simd.h"

namespace lockstep::ops {
namespace {

using simd::kWinogradPoints;
using simd::kWinogradTile;

constexpr int64_t kTaps = 9;
constexpr int64_t kChannelMultiple = 16;

/// How a problem's tiles become rows.
struct Layout {
  /// `result` is the shape of the pass's output.
  Layout(const ConvolutionProblem& problem, const std::vector<int64_t>& result, int64_t padding)
      : depth(result.size() == 5 ? result[2] : 1),
        layers(problem.weight.size() == 5 ? problem.weight[2] : 1),
        gap(layers / 2),
        down(divide_up(result.end()[-2], kWinogradTile)),
        across(divide_up(result.back(), kWinogradTile)),
        tiles(result[0] * down * across),
        padding(padding) {}

  int64_t rows_each() const { return depth + gap; }
  size_t rows(int64_t count) const { return count * rows_each() - gap; }

  int64_t depth;
  int64_t layers;  ///< The depth of the filter.
  int64_t gap;     ///< Rows of zeros between tiles, and around them all: the padding in depth.
  int64_t down;
  int64_t across;
  int64_t tiles;
  size_t padding;
};

/// A matrix for each of the 36 points.
class Planes {
 public:
  // The planes are an odd number of cache lines apart, or the points of one tile would all map to one cache set.
  Planes(int64_t rows, int64_t columns)
      : columns_(columns),
        stride_((rows * columns / kChannelMultiple | 1) * kChannelMultiple),
        memory_(at::empty({kWinogradPoints * stride_}, at::kFloat)),
        values_(memory_.data_ptr<float>()) {}

  /// Allocates planes for `tiles` tiles, and zeroes the gaps around them.
  Planes(const Layout& layout, int64_t tiles, int64_t columns)
      : Planes(layout.gap + tiles * layout.rows_each(), columns) {
    for (int64_t point = 0; layout.gap > 0 && point < kWinogradPoints; ++point) {
      for (int64_t tile = 0; tile <= tiles; ++tile) std::fill_n(at(point, tile * layout.rows_each()), columns, 0.0F);
    }
  }

  size_t columns() const { return columns_; }
  size_t stride() const { return stride_; }
  float* at(int64_t point, int64_t row = 0) const { return values_ + point * stride_ + row * columns_; }

 private:
  int64_t columns_;
  int64_t stride_;
  at::Tensor memory_;
  float* values_;
};

template <class Body>
void in_parallel(int64_t count, const Body& body) {
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

/// Transforms `count` tiles of `images` to or from the first rows of `planes`, depending on `transform`.
void transform_tiles(void (*transform)(const simd::TiledImages&, const simd::TileRun&), const Layout& layout,
                     const at::Tensor& images, int64_t first, int64_t count, const Planes& planes) {
  const simd::TiledImages tiled{images.data_ptr<float>(), layout.depth, images.size(-2), images.size(-1),
                                images.size(1)};
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    transform(tiled, {first + begin, end - begin, static_cast<size_t>(layout.rows_each()),
                      planes.at(0, layout.gap + begin * layout.rows_each()), planes.stride(), layout.padding});
  });
}

/// Prefetches approximately the rows of `images` that these tiles are the first to touch.
Lookahead lookahead(const Layout& layout, const at::Tensor& images, int64_t first, int64_t count) {
  if (layout.depth > 1 || at::get_num_threads() > 1) return {};
  const int64_t height = images.size(-2);
  const int64_t line = images.size(-1) * images.size(1);
  const auto end_of_tiles_before = [&](int64_t tile) {
    const int64_t bands = divide_up(std::min(tile, layout.tiles), layout.across);
    return (bands / layout.down * height + std::min(height, bands % layout.down * kWinogradTile)) * line;
  };
  const int64_t start = end_of_tiles_before(first);
  return {images.const_data_ptr<float>() + start, end_of_tiles_before(first + count) - start, kWinogradPoints};
}

/// The number of tiles to transform at a time: few enough to stay in cache, unless the filters, which each group reads
/// again, are the larger part of the traffic.
int64_t group_size(const Layout& layout, int64_t inputs, int64_t outputs) {
  constexpr int64_t kRowMultiple = 24;
  constexpr int64_t kCachedFloats = 24 << 10;
  const int64_t rows = std::max(kCachedFloats / (kWinogradPoints * (inputs + outputs)),
                                layout.layers * inputs * outputs / (inputs + outputs));
  const int64_t multiple = layout.depth == 1 ? kRowMultiple : 1;
  const int64_t wanted = round_up(divide_up(rows, layout.rows_each()), multiple);
  const int64_t groups = divide_up(layout.tiles, wanted * at::get_num_threads());
  return std::min(layout.tiles, round_up(divide_up(layout.tiles, groups), multiple));
}

/// [outputs, taps, inputs] in memory to [inputs, taps, outputs].
at::Tensor with_outputs_innermost(const at::Tensor& weight) {
  const int64_t outputs = weight.size(0);
  const int64_t inputs = weight.size(1);
  const int64_t taps = weight.numel() / (inputs * outputs);
  at::Tensor filters = at::empty({inputs, taps, outputs}, at::kFloat);
  const auto* const from = weight.const_data_ptr<float>();
  auto* const to = filters.data_ptr<float>();
  in_parallel(taps, [=](int64_t tap) {
    simd::transpose(from + tap * inputs, taps * inputs, outputs, inputs, to + tap * outputs, taps * outputs);
  });
  return filters;
}

enum class Mirrored { no, yes };

/// Accumulates the weight gradient from the input and the transformed output gradient, which the pass for the input
/// gradient computes anyway. That pass mirrors the filters, so this class mirrors their gradient.
class WeightGradient {
 public:
  WeightGradient(const Layout& layout, at::Tensor input, int64_t outputs)
      : layout_(layout),
        input_(std::move(input)),
        of_input_(layout, group_size(layout, outputs, input_.size(1)), input_.size(1)),
        sums_(layout.layers * outputs, input_.size(1)) {}

  const at::Tensor& input() const { return input_; }

  void transform(int64_t first, int64_t count) const {
    transform_tiles(simd::transform_output_gradients, layout_, input_, first, count, of_input_);
  }

  void add(const Planes& of_gradient, int64_t point, int64_t first, int64_t count) const {
    simd::multiply({layout_.layers * of_gradient.columns(), layout_.rows(count), sums_.columns(), of_gradient.at(point),
                    1, of_gradient.columns(), of_input_.at(point, layout_.gap), of_input_.columns(), sums_.at(point),
                    sums_.columns(), /*adds_to_c=*/first > 0});
  }

  void write(const at::Tensor& grad_weight) const {
    const int64_t outputs = grad_weight.size(0);
    const int64_t inputs = grad_weight.size(1);
    auto* const taps = grad_weight.data_ptr<float>();
    in_parallel(layout_.layers * outputs, [&](int64_t row) {
      const int64_t last_tap = ((row % outputs + 1) * layout_.layers - row / outputs) * kTaps - 1;
      simd::transform_filter_gradients(
          {taps + last_tap * inputs, -inputs, sums_.columns(), sums_.at(0, row), sums_.stride()});
    });
  }

 private:
  Layout layout_;
  at::Tensor input_;
  Planes of_input_;
  Planes sums_;
};

/// `filters` is [input channels, taps, output channels] in memory.
Planes transformed(const Layout& layout, const at::Tensor& filters, Mirrored mirrored, int64_t inputs,
                   int64_t outputs) {
  const int64_t taps = layout.layers * kTaps;
  Planes weights(layout.layers * inputs, outputs);
  const int64_t step = mirrored == Mirrored::yes ? -outputs : outputs;
  auto* const first_tap = filters.data_ptr<float>() + (mirrored == Mirrored::yes ? (taps - 1) * outputs : 0);
  in_parallel(layout.layers * inputs, [&](int64_t row) {
    simd::transform_filters({first_tap + row % inputs * taps * outputs + row / inputs * kTaps * step, step,
                             weights.columns(), weights.at(0, row), weights.stride()});
  });
  return weights;
}

/// If `also` is not null, the weight gradient is accumulated in the same pass.
void convolve(const Layout& layout, const at::Tensor& input, const at::Tensor& filters, Mirrored mirrored,
              const at::Tensor& output, const WeightGradient* also = nullptr) {
  const int64_t inputs = input.size(1);
  const int64_t outputs = output.size(1);
  const Planes weights = transformed(layout, filters, mirrored, inputs, outputs);
  const int64_t group = group_size(layout, inputs, outputs);
  const Planes from(layout, group, inputs);
  const Planes to(layout, group, outputs);
  for (int64_t first = 0; first < layout.tiles; first += group) {
    const int64_t count = std::min(group, layout.tiles - first);
    transform_tiles(simd::transform_inputs, layout, input, first, count, from);
    if (also != nullptr) also->transform(first, count);
    const std::array needed_next{
        lookahead(layout, output, first, count), lookahead(layout, input, first + count, group),
        also != nullptr ? lookahead(layout, also->input(), first + count, group) : Lookahead()};
    in_parallel(kWinogradPoints, [&](int64_t point) {
      needed_next[2].fetch(point);
      if (also != nullptr) also->add(from, point, first, count);
      needed_next[0].fetch(point);
      needed_next[1].fetch(point);
      simd::multiply({layout.rows(count), layout.layers * from.columns(), to.columns(), from.at(point), from.columns(),
                      1, weights.at(point), weights.columns(), to.at(point, layout.gap), to.columns(),
                      /*adds_to_c=*/false});
    });
    transform_tiles(simd::transform_outputs, layout, output, first, count, to);
  }
}

class WinogradKernel : public ConvolutionKernel {
 public:
  WinogradKernel(const Layout& layout, const Layout& backwards) : layout_(layout), backwards_(backwards) {}

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    convolve(layout_, input, with_outputs_innermost(weight), Mirrored::no, output);
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    convolve(backwards_, grad_output, weight, Mirrored::yes, grad_input);
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    const int64_t outputs = grad_output.size(1);
    const WeightGradient gradient(backwards_, input, outputs);
    const int64_t group = group_size(backwards_, outputs, input.size(1));
    const Planes of_gradient(backwards_, group, outputs);
    for (int64_t first = 0; first < backwards_.tiles; first += group) {
      const int64_t count = std::min(group, backwards_.tiles - first);
      transform_tiles(simd::transform_inputs, backwards_, grad_output, first, count, of_gradient);
      gradient.transform(first, count);
      in_parallel(kWinogradPoints, [&](int64_t point) { gradient.add(of_gradient, point, first, count); });
    }
    gradient.write(grad_weight);
  }

  void backward(const at::Tensor& grad_output, const at::Tensor& input, const at::Tensor& weight,
                const at::Tensor& grad_input, const at::Tensor& grad_weight) const override {
    const WeightGradient gradient(backwards_, input, grad_output.size(1));
    convolve(backwards_, grad_output, weight, Mirrored::yes, grad_input, &gradient);
    gradient.write(grad_weight);
  }

 private:
  Layout layout_;
  Layout backwards_;
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_winograd_kernel(const ConvolutionProblem& problem) {
  const auto& [input, weight, output, geometry] = problem;
  const at::IntArrayRef kernel = at::IntArrayRef(weight).slice(2);
  const bool is_flat = kernel.equals({1, 3, 3}) && geometry.padding == std::vector<int64_t>{0, 1, 1};
  const bool is_unpadded = kernel.equals({3, 3}) && all_are(geometry.padding, 0);
  const bool serves =
      (is_flat || is_unpadded || (kernel.size() > 1 && all_are(kernel, 3) && all_are(geometry.padding, 1))) &&
      weight[0] % kChannelMultiple == 0 && weight[1] % kChannelMultiple == 0 && all_are(geometry.stride, 1) &&
      all_are(geometry.dilation, 1);
  if (!serves) return nullptr;
  // Transforming the filters must pay for itself, and tiles must not be mostly outside the image.
  constexpr int64_t kFewestTiles = 64;
  const Layout layout(problem, output, geometry.padding.back());
  const bool pays =
      layout.tiles * layout.depth >= kFewestTiles && std::min(output.end()[-2], output.back()) >= kWinogradTile;
  return pays ? std::make_shared<WinogradKernel>(layout, Layout(problem, input, 2 - geometry.padding.back())) : nullptr;
}

}  // namespace lockstep::ops
