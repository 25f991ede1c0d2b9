// A 3x3 convolution as 36 matrix multiplications over transformed tiles, which needs a quarter of the multiplications.
// A 3x3x3 convolution does the same in each slice.

#include <ATen/ATen.h>

#include <algorithm>

#include "lib/ops/bf16/layout_simd.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/conv/lookahead.h"
#include "lib/ops/conv/winograd_products.h"
#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/support/kept_weights.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace winograd {
namespace {

using simd::kWinogradPoints;
using simd::kWinogradTile;

/// The tiles of one pass.
struct Tiling {
  /// `result` is the shape of the pass's output.
  Tiling(const ConvolutionProblem& problem, const std::vector<int64_t>& result, int64_t padding)
      : depth(result.size() == 5 ? result[2] : 1),
        layers(problem.weight.size() == 5 ? problem.weight[2] : 1),
        down(divide_up(result.end()[-2], kWinogradTile)),
        across(divide_up(result.back(), kWinogradTile)),
        tiles(result[0] * down * across),
        padding(padding) {}

  Rows rows(int64_t count) const { return {size_t(count), size_t(depth), size_t(layers)}; }

  int64_t depth;
  int64_t layers;
  int64_t down;
  int64_t across;
  int64_t tiles;
  size_t padding;
};

int64_t padded(int64_t channels) { return round_up(channels, kChannelMultiple); }

/// Returns the weights as [outputs, taps, inputs], with zeros that pad both channel counts.
at::Tensor with_inputs_innermost(const at::Tensor& weight) {
  const int64_t outputs = weight.size(0);
  const int64_t inputs = weight.size(1);
  const int64_t taps = weight.numel() / (inputs * outputs);
  at::Tensor filters = weight.as_strided({outputs, taps, inputs}, {taps * inputs, inputs, 1});
  if (padded(outputs) == outputs && padded(inputs) == inputs) return filters;
  return at::constant_pad_nd(filters, {0, padded(inputs) - inputs, 0, 0, 0, padded(outputs) - outputs}).contiguous();
}

/// Turns [outputs, taps, inputs] into [inputs, taps, outputs].
at::Tensor with_outputs_innermost(const at::Tensor& filters) {
  const int64_t outputs = filters.size(0);
  const int64_t taps = filters.size(1);
  const int64_t inputs = filters.size(2);
  at::Tensor turned = at::empty({inputs, taps, outputs}, at::kFloat);
  constexpr int64_t kWeightsWorthAThread = 1 << 13;
  const int64_t strips = inputs / kChannelMultiple;
  for_each_in_parallel(strips * taps, threads_for(filters.numel(), kWeightsWorthAThread), [&](int64_t i) {
    const int64_t tap = i / strips;
    const int64_t input = i % strips * kChannelMultiple;
    simd::transpose(floats(filters, tap * inputs + input), taps * inputs, outputs, kChannelMultiple,
                    floats(turned, (input * taps + tap) * outputs), taps * outputs);
  });
  return turned;
}

/// What one pass over the tiles computes. The backward pass convolves the output's gradient with the mirrored filters,
/// and the same transformed gradient serves for the gradient of the weights.
struct Tensors {
  at::Tensor source;
  std::optional<Planes> filters;  ///< If given, `source` is convolved with them into `result`.
  at::Tensor result;
  at::Tensor layer_input;  ///< If given, it is correlated with `source` into `grad_weight`.
  at::Tensor grad_weight;
};

class Pass {
 public:
  Pass(const Tiling& tiling, const Products& products, Tensors tensors)
      : tiling_(tiling),
        products_(products),
        t_(std::move(tensors)),
        inputs_(padded(t_.source.size(1))),
        outputs_(padded((t_.filters ? t_.result : t_.layer_input).size(1))) {}

  /// If there are tiles enough, each thread takes a share of them through all stages. Otherwise the threads divide each
  /// stage, so that each of them reads only a part of the filters.
  void run() const {
    constexpr int64_t kProductsWorthAThread = 1 << 19;
    const int64_t threads = threads_for(
        kWinogradPoints * tiling_.tiles * tiling_.depth * tiling_.layers * inputs_ * outputs_, kProductsWorthAThread);
    const bool has_shares = threads == 1 || tiling_.tiles >= threads * std::max<int64_t>(2 * cached_tiles(), 4);
    const int64_t shares = has_shares ? threads : 1;

    const int64_t taps = tiling_.layers * kTaps;
    const bool needs_sums =
        t_.grad_weight.defined() && (shares > 1 || t_.grad_weight.numel() != inputs_ * taps * outputs_);
    const at::Tensor of_shares =
        needs_sums ? at::empty({shares, inputs_ * taps * outputs_}, at::kFloat) : t_.grad_weight;
    for_each_share(tiling_.tiles, shares, [&](int64_t share, int64_t begin, int64_t end) {
      run_share(begin, end, threads / shares, floats(of_shares, share * inputs_ * taps * outputs_));
    });
    if (!needs_sums) return;
    const int64_t columns = t_.grad_weight.size(1);
    for_each_share(t_.grad_weight.size(0) * taps, threads, [&](int64_t /*share*/, int64_t begin, int64_t end) {
      simd::sum_matrices({floats(of_shares, begin * outputs_), shares, of_shares.size(1), outputs_}, end - begin,
                         columns, floats(t_.grad_weight, begin * columns), columns);
    });
  }

 private:
  int64_t tile_multiple() const { return tiling_.depth == 1 ? 24 : 1; }

  /// The number of tiles to transform at a time: few enough to stay in cache, unless the filters, which each group
  /// reads again, are the larger part of the traffic.
  int64_t cached_tiles() const {
    constexpr int64_t kCachedFloats = 24 << 10;
    const int64_t rows = std::max(kCachedFloats / (kWinogradPoints * (inputs_ + outputs_)),
                                  tiling_.layers * inputs_ * outputs_ / (inputs_ + outputs_));
    return round_up(divide_up(rows, static_cast<int64_t>(tiling_.rows(1).each())), tile_multiple());
  }

  void run_share(int64_t begin, int64_t end, int64_t threads, float* grad_weight) const {
    const int64_t groups = threads > 1 ? 1 : divide_up(end - begin, cached_tiles());
    const int64_t group = std::min(end - begin, round_up(divide_up(end - begin, groups), tile_multiple()));
    const auto most_rows = static_cast<int64_t>(tiling_.rows(group).all());
    const Planes from(most_rows, inputs_);
    const Planes to(most_rows, outputs_);  // At each point, the result replaces the layer's transformed input.
    std::optional<Planes> sums;
    if (grad_weight != nullptr) sums.emplace(tiling_.layers * inputs_, outputs_);
    for (int64_t first = begin; first < end; first += group) {
      const int64_t count = std::min(group, end - first);
      for_each_share(count * tiling_.depth, threads, [&](int64_t /*share*/, int64_t slice, int64_t end_slice) {
        transform(simd::transform_inputs, t_.source, first, slice, end_slice, from);
        if (first == begin) zero_gaps(slice, end_slice, from);
        if (!sums) return;
        transform(simd::transform_output_gradients, t_.layer_input, first, slice, end_slice, to);
        zero_gaps(slice, end_slice, to);
      });
      std::array<Lookahead, 3> needed_next;
      if (threads == 1) {
        needed_next = {lookahead(t_.layer_input, first + count, group), lookahead(t_.result, first, count),
                       lookahead(t_.source, first + count, group)};
      }
      for_each_part(threads, [&](const Part& part) {
        needed_next[0].fetch(part.point);
        if (sums) products_.correlate(tiling_.rows(count), part, from, to, *sums, /*adds=*/first > begin);
        needed_next[1].fetch(part.point);
        needed_next[2].fetch(part.point);
        if (t_.filters) products_.convolve(tiling_.rows(count), part, from, *t_.filters, to);
      });
      if (!t_.filters) continue;
      for_each_share(count * tiling_.depth, threads, [&](int64_t /*share*/, int64_t slice, int64_t end_slice) {
        transform(simd::transform_outputs, t_.result, first, slice, end_slice, to);
      });
    }
    if (sums) write_gradient(*sums, threads, grad_weight);
  }

  /// Divides the columns of all points evenly among the threads.
  template <class Body>
  void for_each_part(int64_t threads, const Body& body) const {
    const int64_t strips = outputs_ / kChannelMultiple;
    for_each_share(kWinogradPoints * strips, threads, [&](int64_t /*share*/, int64_t begin, int64_t end) {
      for_each_run(begin, end, strips, [&](int64_t point, int64_t first, int64_t count) {
        body(Part{point, size_t(first * kChannelMultiple), size_t(count * kChannelMultiple)});
      });
    });
  }

  /// Transforms some slices of `images` to or from `planes`, depending on `direction`. Slices are numbered through all
  /// tiles, from the start of the tile `first`, which has the first rows.
  void transform(void (*direction)(const simd::TiledImages&, const simd::TileRun&), const at::Tensor& images,
                 int64_t first, int64_t slice, int64_t end_slice, const Planes& planes) const {
    const int64_t depth = tiling_.depth;
    const int64_t tile = slice / depth;
    const int64_t end_tile = divide_up(end_slice, depth);
    const Rows rows = tiling_.rows(tile);
    direction({static_cast<float*>(images.data_ptr()), depth, images.size(-2), images.size(-1), images.size(1),
               is_bf16(images)},
              {first + tile, end_tile - tile, rows.each(), planes.at(0, rows.all()), planes.stride(), tiling_.padding,
               slice - tile * depth, end_tile * depth - end_slice});
  }

  /// Zeroes the gap behind each tile that ends among these slices, and the gap before the first slice of all.
  void zero_gaps(int64_t slice, int64_t end_slice, const Planes& planes) const {
    if (tiling_.layers == 1) return;
    for (int64_t tile = slice == 0 ? 0 : slice / tiling_.depth + 1; tile <= end_slice / tiling_.depth; ++tile) {
      for (int64_t point = 0; point < kWinogradPoints; ++point)
        std::fill_n(planes.at(point, tile * tiling_.rows(1).each()), planes.columns(), 0.0F);
    }
  }

  /// Prefetches approximately the rows of `images` that these tiles are the first to touch.
  Lookahead lookahead(const at::Tensor& images, int64_t first, int64_t count) const {
    if (tiling_.depth > 1 || !images.defined()) return {};
    const int64_t height = images.size(-2);
    const int64_t line_bytes = images.size(-1) * images.size(1) * images.element_size();
    const auto words_before = [&](int64_t tile) {
      const int64_t bands = divide_up(std::min(tile, tiling_.tiles), tiling_.across);
      const int64_t lines = bands / tiling_.down * height + std::min(height, bands % tiling_.down * kWinogradTile);
      return lines * line_bytes / int64_t{sizeof(float)};
    };
    const int64_t start = words_before(first);
    return {static_cast<const float*>(images.const_data_ptr()) + start, words_before(first + count) - start,
            kWinogradPoints};
  }

  /// Writes [inputs, taps, outputs] of this pass. The pass mirrors the filters, so this mirrors their gradient.
  void write_gradient(const Planes& sums, int64_t threads, float* taps) const {
    for_each_in_parallel(tiling_.layers * inputs_, threads, [&](int64_t row) {
      const int64_t last_tap = ((row % inputs_ + 1) * tiling_.layers - row / inputs_) * kTaps - 1;
      simd::transform_filter_gradients(
          {taps + last_tap * outputs_, -outputs_, sums.columns(), sums.at(0, row), sums.stride()});
    });
  }

  const Tiling& tiling_;
  const Products& products_;
  Tensors t_;
  int64_t inputs_;  // The padded channels of the source.
  int64_t outputs_;
};

class Kernel : public ConvolutionKernel {
 public:
  Kernel(const ConvolutionProblem& problem, bool in_int16)
      : forwards_(problem, problem.output, problem.geometry.padding.back()),
        backwards_(problem, problem.input, 2 - problem.geometry.padding.back()),
        in_int16_(in_int16) {}

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    Pass(forwards_, products(), {channels_innermost(input), transformed(weight, /*is_backwards=*/false), output}).run();
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    backward(grad_output, {}, weight, grad_input, {});
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    backward(grad_output, input, {}, {}, grad_weight);
  }

  void backward(const at::Tensor& grad_output, const at::Tensor& input, const at::Tensor& weight,
                const at::Tensor& grad_input, const at::Tensor& grad_weight) const override {
    Tensors tensors{.source = channels_innermost(grad_output), .result = grad_input, .grad_weight = grad_weight};
    if (grad_input.defined()) tensors.filters = transformed(weight, /*is_backwards=*/true);
    if (grad_weight.defined()) tensors.layer_input = channels_innermost(input);
    Pass(backwards_, products(), std::move(tensors)).run();
  }

 private:
  const Products& products() const { return in_int16_ ? int16_products() : float_products(); }

  // Float32 filters are never kept, because transformed they take four times the memory.
  Planes transformed(const at::Tensor& weight, bool is_backwards) const {
    at::Tensor not_kept;
    at::Tensor& memory = in_int16_ && is_parameter(weight) && keeps_packed_weights()
                             ? kept_weights({reinterpret_cast<int64_t>(weight.const_data_ptr()), weight.size(0),
                                             weight.size(1), forwards_.layers, is_backwards ? 1 : 0})
                             : not_kept;
    if (!memory.defined()) {
      const at::Tensor filters = with_inputs_innermost(weight);
      memory = products().transform({is_backwards ? filters : with_outputs_innermost(filters), is_backwards}).memory();
    }
    return {memory, padded(weight.size(is_backwards ? 1 : 0))};
  }

  Tiling forwards_;
  Tiling backwards_;
  bool in_int16_;
};

bool is_worthwhile(const ConvolutionProblem& problem, int64_t fewest_channels) {
  const auto& [input, weight, output, geometry] = problem;
  const at::IntArrayRef kernel = at::IntArrayRef(weight).slice(2);
  const bool is_flat = kernel.equals({1, 3, 3}) && geometry.padding == std::vector<int64_t>{0, 1, 1};
  const bool is_unpadded = kernel.equals({3, 3}) && all_are(geometry.padding, 0);
  const bool serves =
      (is_flat || is_unpadded || (kernel.size() > 1 && all_are(kernel, 3) && all_are(geometry.padding, 1))) &&
      all_are(geometry.stride, 1) && all_are(geometry.dilation, 1);
  if (!serves || std::min(weight[0], weight[1]) < fewest_channels) return false;
  // Transforming the filters must pay for itself, and tiles must not be mostly outside the image.
  constexpr int64_t kFewestTiles = 64;
  const Tiling tiling(problem, output, geometry.padding.back());
  return tiling.tiles * tiling.depth >= kFewestTiles && std::min(output.end()[-2], output.back()) >= kWinogradTile;
}

}  // namespace
}  // namespace winograd

std::shared_ptr<ConvolutionKernel> make_winograd_kernel(const ConvolutionProblem& problem) {
  constexpr int64_t kFewestChannels = 8;
  if (!winograd::is_worthwhile(problem, kFewestChannels)) return nullptr;
  return std::make_shared<winograd::Kernel>(problem, /*in_int16=*/false);
}

std::shared_ptr<ConvolutionKernel> make_int16_winograd_kernel(const ConvolutionProblem& problem) {
  constexpr int64_t kFewestChannels = 16;
  if (!winograd::is_worthwhile(problem, kFewestChannels)) return nullptr;
  return std::make_shared<winograd::Kernel>(problem, /*in_int16=*/true);
}

}  // namespace lockstep::ops
