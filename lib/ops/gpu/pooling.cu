#include <cmath>

#include "lib/ops/gpu/device_code.cuh"
#include "lib/ops/pool/gpu_pooling_kernels.h"

namespace lockstep::kernels {
namespace {

/// A pack of channels at one position of a map. There are fewer than 2^31 packs, because 64-bit division is slow.
struct Place {
  __device__ Place(int number, int height, int width, int packs)
      : pack(number % packs),
        x(number / packs % width),
        y(number / packs / width % height),
        image(number / packs / width / height) {}

  int pack;
  int x;
  int y;
  int image;
};

template <class Format>
__global__ void find_maxima(GpuMaxPool problem) {
  constexpr int kChannels = Format::kChannels;
  const PoolingShape& s = problem.shape;
  const int packs = s.channels / kChannels;
  if (this_thread() >= s.images * s.pooled_height * s.pooled_width * packs) return;
  const Place at(static_cast<int>(this_thread()), s.pooled_height, s.pooled_width, packs);
  const int top = at.y * s.stride - s.padding;
  const int left = at.x * s.stride - s.padding;

  Pack<float, kChannels> largest;
  Pack<uint8_t, kChannels> winners;
  for (int c = 0; c < kChannels; ++c) {
    largest.values[c] = -INFINITY;
    winners.values[c] = static_cast<uint8_t>(max(-top, 0) * s.size + max(-left, 0));
  }
  for (int y = max(top, 0); y < min(top + s.size, s.height); ++y) {
    for (int x = max(left, 0); x < min(left + s.size, s.width); ++x) {
      const auto input =
          Format::Values::load(problem.input, ((at.image * s.height + y) * s.width + x) * packs + at.pack);
      for (int c = 0; c < kChannels; ++c) {
        if (input[c] <= largest[c] || (isnan(largest[c]) && !isnan(input[c]))) continue;  // NaN wins, as in LibTorch.
        largest.values[c] = input[c];
        winners.values[c] = static_cast<uint8_t>((y - top) * s.size + x - left);
      }
    }
  }
  typename Format::Values output;
  for (int c = 0; c < kChannels; ++c) output.set(c, largest[c]);
  output.store(problem.output, this_thread());
  winners.store(problem.winners, this_thread());
}

template <class Format>
__global__ void collect_gradients(GpuMaxPoolGradient problem) {
  constexpr int kChannels = Format::kChannels;
  const PoolingShape& s = problem.shape;
  const int packs = s.channels / kChannels;
  if (this_thread() >= s.images * s.height * s.width * packs) return;
  const Place at(static_cast<int>(this_thread()), s.height, s.width, packs);
  const int y = at.y + s.padding;
  const int x = at.x + s.padding;
  const auto first_window = [&](int i) { return i < s.size ? 0 : (i - s.size) / s.stride + 1; };

  Pack<float, kChannels> sums{};
  for (int row = first_window(y); row <= min(y / s.stride, s.pooled_height - 1); ++row) {
    for (int column = first_window(x); column <= min(x / s.stride, s.pooled_width - 1); ++column) {
      const int window = ((at.image * s.pooled_height + row) * s.pooled_width + column) * packs + at.pack;
      const int position = (y - row * s.stride) * s.size + x - column * s.stride;
      const auto gradient = Format::Values::load(problem.gradient, window);
      const auto winners = Pack<uint8_t, kChannels>::load(problem.winners, window);
      for (int c = 0; c < kChannels; ++c) sums.values[c] += winners.values[c] == position ? gradient[c] : 0;
    }
  }
  typename Format::Values result;
  for (int c = 0; c < kChannels; ++c) result.set(c, sums[c]);
  result.store(problem.result, this_thread());
}

int64_t packs_per_position(const PoolingShape& s) {
  return int64_t{s.images} * s.channels / channels_per_thread(s.type, s.channels);
}

}  // namespace

const char* launch(const GpuMaxPool& problem, void* stream) {
  const PoolingShape& s = problem.shape;
  return with_format(s.type, s.channels, [&](auto format) {
    const int64_t threads = packs_per_position(s) * s.pooled_height * s.pooled_width;
    return queue(find_maxima<decltype(format)>, at_least(threads), stream, problem);
  });
}

const char* launch(const GpuMaxPoolGradient& problem, void* stream) {
  const PoolingShape& s = problem.shape;
  return with_format(s.type, s.channels, [&](auto format) {
    return queue(collect_gradients<decltype(format)>, at_least(packs_per_position(s) * s.height * s.width), stream,
                 problem);
  });
}

}  // namespace lockstep::kernels
