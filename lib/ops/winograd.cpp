// A 3x3 convolution as 36 matrix products over transformed tiles: a quarter of the multiplications.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>

#include "lib/core/bytes.h"
#include "lib/ops/convolution_kernel.h"
#include "lib/ops/matmul_simd.h"
#include "lib/ops/winograd_simd.h"

namespace lockstep::ops {
namespace {

using simd::kWinogradPoints;
using simd::kWinogradTile;

constexpr int64_t kTaps = 9;
constexpr int64_t kChannelMultiple = 16;

int64_t count_tiles(at::IntArrayRef sizes) {
  return sizes[0] * divide_up(sizes[2], kWinogradTile) * divide_up(sizes[3], kWinogradTile);
}

/// A matrix for each of the 36 points.
class Planes {
 public:
  // An odd number of cache lines apart, or the points of one tile would all fall into one set of the cache.
  Planes(int64_t rows, int64_t columns)
      : columns_(columns),
        stride_((rows * columns / kChannelMultiple | 1) * kChannelMultiple),
        memory_(at::empty({kWinogradPoints * stride_}, at::kFloat)),
        values_(memory_.data_ptr<float>()) {}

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

/// Between `count` tiles of `images` and the first rows of `planes`, in the direction that `transform` goes.
void transform_tiles(void (*transform)(const simd::TiledImages&, const simd::TileRun&), const at::Tensor& images,
                     int64_t first, int64_t count, const Planes& planes) {
  const simd::TiledImages tiled{images.data_ptr<float>(), images.size(2), images.size(3), images.size(1)};
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    transform(tiled, {first + begin, end - begin, planes.at(0, begin), planes.stride()});
  });
}

/// Tiles to transform at a time: so few that they stay in cache, unless the filters, which each group reads
/// again, are the larger part.
int64_t group_size(int64_t tiles, int64_t inputs, int64_t outputs) {
  constexpr int64_t kRowMultiple = 24;
  constexpr int64_t kCachedFloats = 1 << 16;
  const int64_t wanted =
      std::max(kCachedFloats / (kWinogradPoints * (inputs + outputs)), inputs * outputs / (inputs + outputs));
  const int64_t groups = divide_up(tiles, round_up(wanted, kRowMultiple) * at::get_num_threads());
  return std::min(tiles, round_up(divide_up(tiles, groups), kRowMultiple));
}

/// [outputs, 9, inputs] in memory to [inputs, 9, outputs]. In blocks: ATen's copy misses the cache at every element.
at::Tensor with_outputs_innermost(const at::Tensor& weight) {
  const int64_t outputs = weight.size(0);
  const int64_t inputs = weight.size(1);
  at::Tensor filters = at::empty({inputs, kTaps, outputs}, at::kFloat);
  const auto* const from = weight.const_data_ptr<float>();
  auto* const to = filters.data_ptr<float>();
  in_parallel(outputs / kChannelMultiple, [=](int64_t block) {
    const int64_t first = block * kChannelMultiple;
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      for (int64_t c = 0; c < inputs; ++c) {
        for (int64_t k = first; k < first + kChannelMultiple; ++k) {
          to[(c * kTaps + tap) * outputs + k] = from[(k * kTaps + tap) * inputs + c];
        }
      }
    }
  });
  return filters;
}

enum class Mirrored { no, yes };

/// `filters` is [input channels, 9, output channels] in memory.
void convolve(const at::Tensor& input, const at::Tensor& filters, Mirrored mirrored, const at::Tensor& output) {
  const int64_t inputs = input.size(1);
  const int64_t outputs = output.size(1);
  const Planes weights(inputs, outputs);
  auto* const taps = filters.data_ptr<float>() + (mirrored == Mirrored::yes ? (kTaps - 1) * outputs : 0);
  in_parallel(inputs, [&](int64_t c) {
    simd::transform_filters({taps + c * kTaps * outputs, mirrored == Mirrored::yes ? -outputs : outputs,
                             weights.columns(), weights.at(0, c), weights.stride()});
  });

  const int64_t tiles = count_tiles(input.sizes());
  const int64_t group = group_size(tiles, inputs, outputs);
  const Planes from(group, inputs);
  const Planes to(group, outputs);
  for (int64_t first = 0; first < tiles; first += group) {
    const int64_t count = std::min(group, tiles - first);
    transform_tiles(simd::transform_inputs, input, first, count, from);
    in_parallel(kWinogradPoints, [&](int64_t point) {
      simd::multiply({static_cast<size_t>(count), from.columns(), to.columns(), from.at(point), from.columns(), 1,
                      weights.at(point), weights.columns(), to.at(point), to.columns(), /*adds_to_c=*/false});
    });
    transform_tiles(simd::transform_outputs, output, first, count, to);
  }
}

class WinogradKernel : public ConvolutionKernel {
 public:
  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    convolve(input, with_outputs_innermost(weight), Mirrored::no, output);
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    convolve(grad_output, weight, Mirrored::yes, grad_input);
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    const int64_t inputs = input.size(1);
    const int64_t outputs = grad_output.size(1);
    const int64_t tiles = count_tiles(input.sizes());
    const int64_t group = group_size(tiles, inputs, outputs);
    const Planes of_input(group, inputs);
    const Planes of_gradient(group, outputs);
    const Planes sums(outputs, inputs);
    for (int64_t first = 0; first < tiles; first += group) {
      const int64_t count = std::min(group, tiles - first);
      transform_tiles(simd::transform_inputs, input, first, count, of_input);
      transform_tiles(simd::transform_output_gradients, grad_output, first, count, of_gradient);
      in_parallel(kWinogradPoints, [&](int64_t point) {
        simd::multiply({of_gradient.columns(), static_cast<size_t>(count), sums.columns(), of_gradient.at(point), 1,
                        of_gradient.columns(), of_input.at(point), of_input.columns(), sums.at(point), sums.columns(),
                        /*adds_to_c=*/first > 0});
      });
    }
    auto* const taps = grad_weight.data_ptr<float>();
    in_parallel(outputs, [&](int64_t k) {
      simd::transform_filter_gradients(
          {taps + k * kTaps * inputs, inputs, sums.columns(), sums.at(0, k), sums.stride()});
    });
  }
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_winograd_kernel(const ConvolutionProblem& problem) {
  const auto& [input, weight, output, geometry] = problem;
  const bool serves = weight.size() == 4 && weight[2] == 3 && weight[3] == 3 && weight[0] % kChannelMultiple == 0 &&
                      weight[1] % kChannelMultiple == 0 && all_are(geometry.stride, 1) &&
                      all_are(geometry.padding, 1) && all_are(geometry.dilation, 1);
  // Transforming the filters must pay for itself, and tiles must not be mostly outside the image.
  constexpr int64_t kFewestTiles = 64;
  const bool pays = serves && count_tiles(input) >= kFewestTiles && std::min(input[2], input[3]) >= kWinogradTile;
  return pays ? std::make_shared<WinogradKernel>() : nullptr;
}

}  // namespace lockstep::ops
