// The causal convolution and the selective scan. No two threads add to one address, so the bits repeat.

#include "lib/ops/gpu/device_code.cuh"
#include "lib/ops/scan/scan_kernels.h"

namespace lockstep::kernels {
namespace {

__device__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ float softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }

/// One thread slides along one piece of one channel.
__global__ void convolve(CausalConvolution p) {
  constexpr int kTaps = CausalConvolution::kTaps;
  constexpr int kReach = kTaps - 1;
  const int64_t number = this_thread() / p.channels;
  if (number >= int64_t{p.samples} * p.pieces()) return;
  const auto e = static_cast<int>(this_thread() % p.channels);
  const auto sample = static_cast<int>(number / p.pieces());
  const int begin = static_cast<int>(number % p.pieces()) * CausalConvolution::kPiece;
  const int end = min(p.length, begin + CausalConvolution::kPiece);
  const bool is_backward = p.grad_output != nullptr;
  const auto place = [&](int position) { return p.row(sample, position) * p.channels + e; };

  float weights[kTaps + 1];
  for (int k = 0; k <= kTaps; ++k) weights[k] = p.weights[k * p.channels + e];
  // The last inputs, and the gradients of the last sums, with the newest at the end.
  float x[kTaps] = {};
  float passed[kTaps] = {};
  float of_weights[kTaps + 1] = {};
  for (int t = max(0, begin - kReach); t < end + (is_backward ? kReach : 0); ++t) {
    for (int k = 0; k < kReach; ++k) {
      x[k] = x[k + 1];
      passed[k] = passed[k + 1];
    }
    x[kReach] = t < p.length ? p.input[place(t)] : 0;
    if (t < begin) continue;
    float sum = weights[kTaps];
    for (int k = 0; k < kTaps; ++k) sum += weights[k] * x[k];
    const float gate = sigmoid(sum);
    if (!is_backward) {
      p.result[place(t)] = sum * gate;
      continue;
    }
    passed[kReach] = t < p.length ? p.grad_output[place(t)] * gate * (1 + sum * (1 - gate)) : 0;
    if (t < end) {
      for (int k = 0; k < kTaps; ++k) of_weights[k] += passed[kReach] * x[k];
      of_weights[kTaps] += passed[kReach];
    }
    if (t - kReach < begin) continue;
    float of_input = 0;
    for (int k = 0; k < kTaps; ++k) of_input += weights[k] * passed[kReach - k];
    p.result[place(t - kReach)] = of_input;
  }
  if (!is_backward) return;
  for (int k = 0; k <= kTaps; ++k) p.grad_weights[(number * (kTaps + 1) + k) * p.channels + e] = of_weights[k];
}

enum class Walk { summary, gradient_summary, output };

/// One thread takes all states of one channel through one segment.
template <Walk kWalk>
__global__ void walk_segments(Scan p) {
  const int64_t number = this_thread() / p.channels;
  if (number >= int64_t{p.samples} * p.segments) return;
  const auto e = static_cast<int>(this_thread() % p.channels);
  const auto sample = static_cast<int>(number / p.segments);
  const auto segment = static_cast<int>(number % p.segments);
  const int begin = p.first_block(segment) * Scan::kBlock;
  const int end = min(p.length, p.first_block(segment + 1) * Scan::kBlock);
  const float skip = p.by_channel[Scan::kSkipRow * p.channels + e];
  const float bias = p.by_channel[Scan::kBiasRow * p.channels + e];
  float* const carried = p.carried_by(sample, segment) + e;
  float rates[kScanStates];
  float states[kScanStates];
#pragma unroll
  for (int n = 0; n < kScanStates; ++n) {
    rates[n] = p.by_channel[n * p.channels + e];
    states[n] = carried[n * p.channels];
  }

  float steps = 0;
  for (int t = begin; t < end; ++t) {
    const int64_t row = p.row(sample, kWalk == Walk::gradient_summary ? begin + end - 1 - t : t);
    const int64_t place = row * p.channels + e;
    const float* const selection = p.selection + row * 2 * kScanStates;
    const float step = p.applies_softplus ? softplus(p.step[place] + bias) : p.step[place];
    const float value = (kWalk == Walk::gradient_summary ? p.grad_output : p.input)[place];
    if (kWalk == Walk::output && p.states != nullptr && t % Scan::kBlock == 0) {
      float* const kept = p.states_before(sample, t / Scan::kBlock) + e;
#pragma unroll
      for (int n = 0; n < kScanStates; ++n) kept[n * p.channels] = states[n];
    }
    float output = skip * value;
#pragma unroll
    for (int n = 0; n < kScanStates; ++n) {
      const float decay = expf(step * rates[n]);
      states[n] = kWalk == Walk::gradient_summary ? decay * (states[n] + value * selection[kScanStates + n])
                                                  : decay * states[n] + step * value * selection[n];
      output += states[n] * selection[kScanStates + n];
    }
    if (kWalk == Walk::output) p.result[place] = output;
    steps += step;
  }
  if (kWalk != Walk::output) {
#pragma unroll
    for (int n = 0; n < kScanStates; ++n) carried[n * p.channels] = states[n];
    carried[kScanStates * p.channels] = steps;
  }
}

__global__ void chain_segments(Scan p) {
  if (this_thread() < p.chains()) p.chain(this_thread());
}

constexpr int kChannels = kGpuScanChannels;
constexpr int kThreads = kChannels * kScanStates;
static_assert(kChannels == kScanStates, "sums over channels and over states share one loop");

/// A block of tokens of one part. Tokens and channels beyond the ends are zeros, which leave the states unchanged.
struct Tile {
  /// The first two are summed over the states, and the others over the channels.
  enum Term { kOfDrive, kOfStep, kOfB, kOfC, kTerms };
  /// So many tokens have one sum for each thread.
  static constexpr int kRound = kThreads / (kTerms * kChannels);

  float input[Scan::kBlock][kChannels];
  float step[Scan::kBlock][kChannels];
  float slope[Scan::kBlock][kChannels];  ///< The derivative of the softplus.
  float gradient[Scan::kBlock][kChannels];
  float selection[Scan::kBlock][2 * kScanStates];
  float terms[kRound][kTerms][kChannels][kScanStates + 1];  ///< Padded, so that a sum meets no bank twice.
};

__device__ void load_tile(const Scan& p, int sample, int block, int first_channel, Tile& tile) {
  for (auto i = static_cast<int>(threadIdx.x); i < Scan::kBlock * kChannels; i += kThreads) {
    const int t = i / kChannels;
    const int column = i % kChannels;
    const int e = first_channel + column;
    const bool has_token = t < p.tokens_in(block);
    const bool is_there = has_token && e < p.channels;
    const int64_t row = has_token ? p.row(sample, block * Scan::kBlock + t) : 0;
    const int64_t place = row * p.channels + e;
    const float raw = is_there ? p.step[place] + p.by_channel[Scan::kBiasRow * p.channels + e] : 0;
    tile.input[t][column] = is_there ? p.input[place] : 0;
    tile.gradient[t][column] = is_there ? p.grad_output[place] : 0;
    tile.step[t][column] = is_there && p.applies_softplus ? softplus(raw) : raw;
    tile.slope[t][column] = p.applies_softplus ? sigmoid(raw) : 1;
    for (int j = column; j < 2 * kScanStates; j += kChannels)
      tile.selection[t][j] = has_token ? p.selection[row * 2 * kScanStates + j] : 0;
  }
}

/// Each thread sums one term of one token of the round that starts at the token `first`, and stores the gradient.
__device__ void store_sums(const Scan& p, int sample, int block, int part, int first, const Tile& tile) {
  const auto thread = static_cast<int>(threadIdx.x);
  const int index = thread % kChannels;
  const int term = thread / kChannels % Tile::kTerms;
  const int t = first + thread / (kChannels * Tile::kTerms);
  if (t >= p.tokens_in(block)) return;
  float sum = 0;
  for (int j = 0; j < kScanStates; ++j) sum += tile.terms[t - first][term][index][j];
  const int64_t row = p.row(sample, block * Scan::kBlock + t);
  const int e = part * kChannels + index;
  if (term >= Tile::kOfB) {
    p.grad_selection_of(part, row)[(term - Tile::kOfB) * kScanStates + index] = sum;
  } else if (e < p.channels && term == Tile::kOfStep) {
    p.grad_step[row * p.channels + e] = sum * tile.slope[t][index];
  } else if (e < p.channels) {
    p.result[row * p.channels + e] =
        sum * tile.step[t][index] + tile.gradient[t][index] * p.by_channel[Scan::kSkipRow * p.channels + e];
  }
}

/// A block of threads takes one part backwards through one segment, with a thread for each state of each channel.
__global__ void __launch_bounds__(kThreads) scan_backwards(Scan p) {
  Tile& tile = shared_memory<Tile>();
  const auto part = static_cast<int>(blockIdx.x % p.parts());
  const auto segment = static_cast<int>(blockIdx.x / p.parts() % p.segments);
  const auto sample = static_cast<int>(blockIdx.x / p.parts() / p.segments);
  const auto column = static_cast<int>(threadIdx.x % kChannels);
  const auto n = static_cast<int>(threadIdx.x / kChannels);
  const int e = part * kChannels + column;
  const int own = n * p.channels + e;
  const bool is_there = e < p.channels;
  const float rate = is_there ? p.by_channel[own] : 0;
  float of_state = is_there ? p.carried_by(sample, segment)[own] : 0;
  float of_rate = 0;
  float of_skip = 0;
  float of_bias = 0;  // This state's share of it.

  for (int block = p.first_block(segment + 1) - 1; block >= p.first_block(segment); --block) {
    load_tile(p, sample, block, part * kChannels, tile);
    __syncthreads();
    float states[Scan::kBlock + 1];
    states[0] = is_there ? p.states_before(sample, block)[own] : 0;
#pragma unroll
    for (int t = 0; t < Scan::kBlock; ++t) {
      const float step = tile.step[t][column];
      states[t + 1] = expf(step * rate) * states[t] + step * tile.input[t][column] * tile.selection[t][n];
    }
#pragma unroll
    for (int t = Scan::kBlock - 1; t >= 0; --t) {
      const float step = tile.step[t][column];
      const float input = tile.input[t][column];
      const float gradient = tile.gradient[t][column];
      const float decay = expf(step * rate);
      of_state += gradient * tile.selection[t][kScanStates + n];
      const float of_exponent = of_state * decay * states[t];
      const float of_drive = of_state * tile.selection[t][n];
      const float of_step = of_drive * input + of_exponent * rate;
      auto& terms = tile.terms[t % Tile::kRound];
      terms[Tile::kOfDrive][column][n] = of_drive;
      terms[Tile::kOfStep][column][n] = of_step;
      terms[Tile::kOfB][n][column] = of_state * step * input;
      terms[Tile::kOfC][n][column] = gradient * states[t + 1];
      of_rate += of_exponent * step;
      of_skip += gradient * input;
      if (t < p.tokens_in(block)) of_bias += of_step * tile.slope[t][column];
      of_state *= decay;
      if (t % Tile::kRound != 0) continue;
      __syncthreads();
      store_sums(p, sample, block, part, t, tile);
      __syncthreads();
    }
  }

  float (&shares)[kScanStates + 1] = tile.terms[0][0][column];
  shares[n] = of_bias;
  __syncthreads();
  if (!is_there) return;
  float* const sums = p.grad_by_channel_of(sample, segment);
  sums[own] = of_rate;
  if (n != 0) return;
  for (int j = 1; j < kScanStates; ++j) of_bias += shares[j];
  sums[Scan::kSkipRow * p.channels + e] = of_skip;
  sums[Scan::kBiasRow * p.channels + e] = of_bias;
}

}  // namespace

const char* launch(const CausalConvolution& problem, void* stream) {
  return queue(convolve, at_least(int64_t{problem.samples} * problem.pieces() * problem.channels), stream, problem);
}

const char* launch(const Scan& problem, void* stream) {
  const int64_t segments = int64_t{problem.samples} * problem.segments;
  const Launch by_channel = at_least(segments * problem.channels);
  if (problem.segments > 1) {
    const auto summarise = problem.is_backward() ? walk_segments<Walk::gradient_summary> : walk_segments<Walk::summary>;
    if (const char* error = queue(summarise, by_channel, stream, problem)) return error;
    if (const char* error = queue(chain_segments, at_least(problem.chains()), stream, problem)) return error;
  }
  if (!problem.is_backward()) return queue(walk_segments<Walk::output>, by_channel, stream, problem);
  const dim3 blocks(static_cast<unsigned>(segments * problem.parts()));
  return queue(scan_backwards, {blocks, kThreads, sizeof(Tile)}, stream, problem);
}

}  // namespace lockstep::kernels
