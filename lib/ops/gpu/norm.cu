#include <cmath>

#include "lib/ops/gpu/device_code.cuh"
#include "lib/ops/norm/gpu_norm_kernels.h"

namespace lockstep::kernels {
namespace {

constexpr int kThreads = NormGrid::kThreads;
[[maybe_unused]] constexpr int kBlocksPerSm = 2;  // This limits each thread to 128 registers.
constexpr int kRowsAtOnce = NormGrid::kRowsAtOnce;

/// The kernels that sum walk backwards, and those that follow them walk forwards. Each then starts with the rows that
/// the kernel before it left in the L2 cache.
enum class Direction { forwards, backwards };

/// A thread's share of the work: kChannels consecutive channels, in every so many rows.
template <int kChannels>
struct Share {
  __device__ explicit Share(const NormGrid& grid)
      : grid(grid),
        part(static_cast<int>(blockIdx.z)),
        lane(static_cast<int>(threadIdx.x) % grid.lanes),
        line(static_cast<int>(threadIdx.x) / grid.lanes),
        lines(kThreads / grid.lanes),
        pack(static_cast<int>(blockIdx.x) * grid.lanes + lane) {}

  __device__ bool has_channels() const { return pack < grid.packs; }
  __device__ int tile_width() const { return grid.lanes * kChannels; }
  __device__ int64_t tile_number() const { return int64_t{part} * grid.tiles + blockIdx.x; }
  __device__ int64_t pack_in(int64_t row) const { return (part * grid.rows + row) * grid.packs + pack; }
  /// The mask is stored tile by tile, so that a warp writes consecutive bytes.
  __device__ int64_t mask_in(int64_t row) const { return (tile_number() * grid.rows + row) * grid.lanes + lane; }

  /// For work that is done once for each channel of the tile. Returns this thread's channel, or -1 if it has none.
  __device__ int single_channel() const {
    const int channel = static_cast<int>(blockIdx.x * tile_width() + threadIdx.x);
    return static_cast<int>(threadIdx.x) < tile_width() && channel < grid.channels ? channel : -1;
  }
  /// The index into an array of [parts, count, channels].
  __device__ int64_t index(int count, int which, int channel) const {
    return (int64_t{part} * count + which) * grid.channels + channel;
  }

  /// Calls use(row, load(row)) for each of the thread's rows.
  template <Direction kDirection, class Load, class Use>
  __device__ void for_each_row(const Load& load, const Use& use) const {
    if (!has_channels()) return;
    const auto row_at = [&](int64_t i) { return kDirection == Direction::forwards ? i : grid.rows - 1 - i; };
    const int64_t stride = int64_t{grid.chunks} * kRowsAtOnce * lines;
    for (int64_t first = int64_t{blockIdx.y} * kRowsAtOnce * lines + line; first < grid.rows; first += stride) {
      decltype(load(0)) loaded[kRowsAtOnce];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        if (first + i * lines < grid.rows) loaded[i] = load(row_at(first + i * lines));
      }
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        if (first + i * lines < grid.rows) use(row_at(first + i * lines), loaded[i]);
      }
    }
  }

  NormGrid grid;
  int part;
  int lane;
  int line;  ///< The thread's row among the `lines` rows that the block reads at once.
  int lines;
  int pack;
};

/// The two sums that a thread keeps for each of its channels.
template <int kChannels>
struct Sums {
  Pack<float, kChannels> first;
  Pack<float, kChannels> second;
};

template <int kChannels>
struct SumsMemory {
  Sums<kChannels> of_thread[kThreads];
  Sums<kChannels> of_block[32];
  bool is_last;

  __device__ float first_total() const { return of_block[threadIdx.x / kChannels].first[threadIdx.x % kChannels]; }
  __device__ float second_total() const { return of_block[threadIdx.x / kChannels].second[threadIdx.x % kChannels]; }
};

/// Adds the sums of the threads of each lane, and leaves the results in `of_block`.
template <int kChannels>
__device__ void sum_over_block(const Share<kChannels>& share, const Sums<kChannels>& mine) {
  auto& memory = shared_memory<SumsMemory<kChannels>>();
  memory.of_thread[threadIdx.x] = mine;
  __syncthreads();
  const int columns = 2 * share.tile_width();
  if (static_cast<int>(threadIdx.x) < columns) {
    const auto* const values = reinterpret_cast<const float*>(memory.of_thread);
    float total = 0;
    for (int line = 0; line < share.lines; ++line) total += values[line * columns + threadIdx.x];
    reinterpret_cast<float*>(memory.of_block)[threadIdx.x] = total;
  }
  __syncthreads();
}

/// Adds the sums of all blocks of a tile. Each block stores its own, and the block that finishes last adds them in the
/// order of their chunks. It returns true in that block alone, which then has the totals in its shared memory.
template <int kChannels>
__device__ bool sum_over_tile(const Share<kChannels>& share, const NormScratch& scratch, const Sums<kChannels>& mine) {
  auto& memory = shared_memory<SumsMemory<kChannels>>();
  const int chunks = share.grid.chunks;
  const int lanes = share.grid.lanes;
  sum_over_block(share, mine);
  if (chunks == 1) return true;

  auto* const of_chunks =
      reinterpret_cast<Sums<kChannels>*>(scratch.partial_sums) + share.tile_number() * chunks * lanes;
  if (share.line == 0) of_chunks[blockIdx.y * lanes + share.lane] = memory.of_block[share.lane];
  __threadfence();
  __syncthreads();
  // The counter wraps around to zero at the last block, ready for the next launch.
  const auto last = static_cast<unsigned>(chunks - 1);
  if (threadIdx.x == 0) memory.is_last = atomicInc(&scratch.counters[share.tile_number()], last) == last;
  __syncthreads();
  if (!memory.is_last) return false;

  __threadfence();
  Sums<kChannels> some{};
#pragma unroll 4
  for (int chunk = share.line; chunk < chunks; chunk += share.lines) {
    const Sums<kChannels> more = of_chunks[chunk * lanes + share.lane];
    for (int c = 0; c < kChannels; ++c) {
      some.first.values[c] += more.first[c];
      some.second.values[c] += more.second[c];
    }
  }
  sum_over_block(share, some);
  return true;
}

/// Numbers for each channel of the tile, which one thread computes and all threads of the channel then use.
template <int kCount>
struct Coefficients {
  float values[kCount][NormGrid::kWidestTile];

  template <int kChannels>
  __device__ Pack<float, kChannels> of(int which, const Share<kChannels>& share) const {
    return Pack<float, kChannels>::load(values[which], share.lane);
  }
};

// A slope of 0 gives 0 even for an infinite value, as ReLU does.
__device__ float below_zero(float value, float slope) { return slope == 0 ? 0 : value * slope; }

template <class Format>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm) sum_values(GpuNormSums problem) {
  constexpr int kChannels = Format::kChannels;
  using Values = typename Format::Values;
  const Share<kChannels> share(problem.grid);
  // The moments are taken about the first row: about zero, a large mean would cancel the variance's digits.
  const Values centre = share.has_channels() ? Values::load(problem.input, share.pack_in(0)) : Values{};
  Sums<kChannels> mine{};
  share.template for_each_row<Direction::backwards>(
      [&](int64_t row) { return Values::load(problem.input, share.pack_in(row)); },
      [&](int64_t /*row*/, const Values& input) {
        for (int c = 0; c < kChannels; ++c) {
          const float offset = input[c] - centre[c];
          mine.first.values[c] += offset;
          mine.second.values[c] += offset * offset;
        }
      });
  const int channel = share.single_channel();
  if (!sum_over_tile(share, problem.scratch, mine) || channel < 0) return;

  // All ranks need the same centre, so it is moved to zero; float64 has enough digits for that.
  const auto& memory = shared_memory<SumsMemory<kChannels>>();
  const auto rows = static_cast<double>(problem.grid.rows);
  const double old =
      Format::Value::load(problem.input, share.part * problem.grid.rows * problem.grid.channels + channel)[0];
  const double first = memory.first_total();
  const double second = memory.second_total();
  problem.sums[share.index(2, 0, channel)] = problem.contributes ? first + old * rows : 0;
  problem.sums[share.index(2, 1, channel)] = problem.contributes ? second + old * (2 * first + old * rows) : 0;
  if (share.part == 0 && channel == 0)
    problem.sums[int64_t{2} * problem.grid.parts * problem.grid.channels] = problem.contributes ? rows : 0;
}

enum { kMean, kScale, kShift, kSlope };

template <int kChannels>
__device__ void prepare_channel(const GpuNormalise& problem, const Share<kChannels>& share, int channel) {
  double mean = 0;
  double variance = 0;
  double rows = 1;
  if (problem.sums != nullptr) {
    rows = fmax(problem.sums[int64_t{2} * problem.grid.parts * problem.grid.channels], 1.0);
    mean = problem.sums[share.index(2, 0, channel)] / rows;
    variance = problem.sums[share.index(2, 1, channel)] / rows - mean * mean;
    if (variance < 0) variance = 0;
  } else {
    mean = problem.mean[channel];
    variance = problem.variance[channel];
  }
  const auto inverse_deviation = static_cast<float>(1 / sqrt(variance + problem.epsilon));
  auto& coefficients = shared_memory<Coefficients<3>>();
  coefficients.values[kMean][threadIdx.x] = static_cast<float>(mean);
  coefficients.values[kScale][threadIdx.x] = problem.weight[channel] * inverse_deviation;
  coefficients.values[kShift][threadIdx.x] = problem.bias[channel];
  if (problem.sums == nullptr || blockIdx.y != 0) return;
  problem.moments[share.index(3, 0, channel)] = static_cast<float>(mean);
  problem.moments[share.index(3, 1, channel)] = static_cast<float>(variance * rows / fmax(rows - 1, 1.0));
  problem.moments[share.index(3, 2, channel)] = inverse_deviation;
}

template <class Format>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm) normalise(GpuNormalise problem) {
  constexpr int kChannels = Format::kChannels;
  using Values = typename Format::Values;
  const Share<kChannels> share(problem.grid);
  if (const int channel = share.single_channel(); channel >= 0) prepare_channel(problem, share, channel);
  __syncthreads();
  const auto& coefficients = shared_memory<Coefficients<3>>();
  const auto mean = coefficients.of(kMean, share);
  const auto scale = coefficients.of(kScale, share);
  const auto shift = coefficients.of(kShift, share);

  struct Row {
    Values input;
    Values residual;
  };
  share.template for_each_row<Direction::forwards>(
      [&](int64_t row) {
        return Row{Values::load(problem.input, share.pack_in(row)),
                   problem.residual != nullptr ? Values::load(problem.residual, share.pack_in(row)) : Values{}};
      },
      [&](int64_t row, const Row& loaded) {
        Values output;
        unsigned mask = 0;
        for (int c = 0; c < kChannels; ++c) {
          const float value = (loaded.input[c] - mean[c]) * scale[c] + shift[c] + loaded.residual[c];
          mask |= (value > 0 ? 1U : 0U) << c;
          output.set(c, value < 0 ? below_zero(value, problem.slope) : value);
        }
        output.store(problem.output, share.pack_in(row));
        if (problem.mask != nullptr) problem.mask[share.mask_in(row)] = static_cast<uint8_t>(mask);
      });
}

/// One row of a thread's channels, in the backward pass.
template <class Format>
struct BackwardRow {
  using Values = typename Format::Values;

  __device__ static BackwardRow load(const NormBackward& of, const void* second_gradient,
                                     const Share<Format::kChannels>& share, int64_t row) {
    const int64_t pack = share.pack_in(row);
    return {Values::load(of.input, pack), Values::load(of.gradient, pack),
            second_gradient != nullptr ? Values::load(second_gradient, pack) : Values{},
            of.mask != nullptr ? of.mask[share.mask_in(row)] : ~0U};
  }

  /// The gradient before the activation.
  __device__ float passed(int c, float slope) const {
    const float sum = gradient[c] + second_gradient[c];
    return (mask >> c & 1) != 0 ? sum : below_zero(sum, slope);
  }

  Values input;
  Values gradient;
  Values second_gradient;
  unsigned mask;
};

template <class Format>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm) sum_gradients(GpuNormGradientSums problem) {
  constexpr int kChannels = Format::kChannels;
  const NormBackward& of = problem.of;
  const Share<kChannels> share(of.grid);
  const auto mean = share.has_channels() ? Pack<float, kChannels>::load(of.moments + share.index(3, 0, 0), share.pack)
                                         : Pack<float, kChannels>{};
  Sums<kChannels> mine{};
  share.template for_each_row<Direction::backwards>(
      [&](int64_t row) { return BackwardRow<Format>::load(of, problem.second_gradient, share, row); },
      [&](int64_t row, const BackwardRow<Format>& loaded) {
        typename Format::Values rounded;
        for (int c = 0; c < kChannels; ++c) {
          const float passed = loaded.passed(c, of.slope);
          rounded.set(c, passed);
          mine.first.values[c] += passed * (loaded.input[c] - mean[c]);
          mine.second.values[c] += passed;
        }
        if (problem.passed != nullptr) rounded.store(problem.passed, share.pack_in(row));
      });
  const int channel = share.single_channel();
  if (!sum_over_tile(share, problem.scratch, mine) || channel < 0) return;
  const auto& memory = shared_memory<SumsMemory<kChannels>>();
  problem.totals[share.index(2, 0, channel)] = memory.first_total() * of.moments[share.index(3, 2, channel)];
  problem.totals[share.index(2, 1, channel)] = memory.second_total();
}

// The gradient is scale * (passed - mean of passed - normalised input * mean of their product).
template <class Format>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm) find_input_gradient(GpuNormInputGradient problem) {
  constexpr int kChannels = Format::kChannels;
  const NormBackward& of = problem.of;
  const Share<kChannels> share(of.grid);
  auto& coefficients = shared_memory<Coefficients<4>>();
  if (const int channel = share.single_channel(); channel >= 0) {
    const float inverse_deviation = of.moments[share.index(3, 2, channel)];
    const float scale = problem.weight[channel] * inverse_deviation;
    const float per_row = problem.rows != nullptr ? -scale / static_cast<float>(*problem.rows) : 0;
    coefficients.values[kMean][threadIdx.x] = of.moments[share.index(3, 0, channel)];
    coefficients.values[kScale][threadIdx.x] = scale;
    coefficients.values[kShift][threadIdx.x] = per_row * problem.totals[share.index(2, 1, channel)];
    coefficients.values[kSlope][threadIdx.x] = per_row * inverse_deviation * problem.totals[share.index(2, 0, channel)];
  }
  __syncthreads();
  const auto mean = coefficients.of(kMean, share);
  const auto scale = coefficients.of(kScale, share);
  const auto shift = coefficients.of(kShift, share);
  const auto slope = coefficients.of(kSlope, share);
  share.template for_each_row<Direction::forwards>(
      [&](int64_t row) { return BackwardRow<Format>::load(of, nullptr, share, row); },
      [&](int64_t row, const BackwardRow<Format>& loaded) {
        typename Format::Values result;
        for (int c = 0; c < kChannels; ++c)
          result.set(c, loaded.passed(c, of.slope) * scale[c] + (loaded.input[c] - mean[c]) * slope[c] + shift[c]);
        result.store(problem.result, share.pack_in(row));
      });
}

template <class SharedMemory>
Launch over(const NormGrid& grid) {
  return {dim3(grid.tiles, grid.chunks, grid.parts), kThreads, sizeof(SharedMemory)};
}

}  // namespace

const char* launch(const GpuNormSums& problem, void* stream) {
  return with_format(problem.grid.type, problem.grid.channels, [&](auto format) {
    using Format = decltype(format);
    return queue(sum_values<Format>, over<SumsMemory<Format::kChannels>>(problem.grid), stream, problem);
  });
}

const char* launch(const GpuNormalise& problem, void* stream) {
  return with_format(problem.grid.type, problem.grid.channels, [&](auto format) {
    return queue(normalise<decltype(format)>, over<Coefficients<3>>(problem.grid), stream, problem);
  });
}

const char* launch(const GpuNormGradientSums& problem, void* stream) {
  return with_format(problem.of.grid.type, problem.of.grid.channels, [&](auto format) {
    using Format = decltype(format);
    return queue(sum_gradients<Format>, over<SumsMemory<Format::kChannels>>(problem.of.grid), stream, problem);
  });
}

const char* launch(const GpuNormInputGradient& problem, void* stream) {
  return with_format(problem.of.grid.type, problem.of.grid.channels, [&](auto format) {
    return queue(find_input_gradient<decltype(format)>, over<Coefficients<4>>(problem.of.grid), stream, problem);
  });
}

}  // namespace lockstep::kernels
