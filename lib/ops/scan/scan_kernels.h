#pragma once

// The problems behind selective_scan.h, on plain float32 memory. scan_simd.cpp solves them on CPUs, and gpu/scan.cu on
// GPUs.

#include <cmath>

#include "lib/ops/gpu/number_type.h"

namespace lockstep::kernels {

constexpr int kScanStates = 16;

/// The order in which a direction visits the tokens.
struct TokenOrder {
  bool is_reversed = false;
  /// The tokens are cut into this many equal runs, and the order takes the first token of each, then the second of
  /// each, and so on. It must divide the number of tokens.
  int runs = 1;
};

/// Sequences [samples, length, channels].
struct Sequences {
  int samples;
  int length;
  int channels;
  TokenOrder order;

  /// The row of the token at a position of the order.
  LOCKSTEP_ON_BOTH int64_t row(int sample, int position) const {
    const int p = order.is_reversed ? length - 1 - position : position;
    return int64_t{sample} * length + p % order.runs * (length / order.runs) + p / order.runs;
  }
};

/// It is the forward pass if `grad_output` is null. The positions are cut into pieces, which are independent.
struct CausalConvolution : Sequences {
  static constexpr int kTaps = 4;
  static constexpr int kPiece = 64;

  const float* input;
  const float* weights;  ///< [kTaps + 1, channels], with the bias last.
  const float* grad_output;
  float* result;        ///< The output, or the gradient of the input.
  float* grad_weights;  ///< [samples, pieces, kTaps + 1, channels], to be summed over the first two axes.

  LOCKSTEP_ON_BOTH int pieces() const { return static_cast<int>(pieces_of(length, kPiece)); }
};

/// The forward pass keeps the state only at the start of each block, and the backward pass recomputes the others.
///
/// For parallel work, the blocks are grouped into segments, and the channels into parts. A segment maps the state that
/// it starts with to P * state + Q, where P is exp(rate * the sum of its steps), and Q its last state from a start at
/// zero. So a first pass finds Q and that sum for all segments at once, chain() turns them into each segment's true
/// start, and the second pass does the work. The same holds for the state's gradient, from the last segment backwards.
struct Scan : Sequences {
  static constexpr int kBlock = 32;
  /// The rows of `by_channel`: the rates, and then these.
  static constexpr int kSkipRow = kScanStates;
  static constexpr int kBiasRow = kScanStates + 1;
  static constexpr int kRows = kScanStates + 2;

  int segments;
  int part_channels;  ///< A multiple of 16.
  bool applies_softplus;
  const float* input;
  const float* step;
  const float* selection;   ///< [samples, length, 2 * kScanStates]
  const float* by_channel;  ///< [kRows, channels]
  float* carried;           ///< [samples, segments, kScanStates + 1, channels], at first zeros. The sum is last.
  float* states;            ///< [samples, blocks, kScanStates, channels]. It is null if no gradient is wanted.
  float* result;            ///< The output, or the gradient of the input.
  // These are null in the forward pass.
  const float* grad_output = nullptr;
  float* grad_step = nullptr;
  float* grad_selection = nullptr;   ///< [parts, samples, length, 2 * kScanStates], to be summed over the parts.
  float* grad_by_channel = nullptr;  ///< [samples, segments, kRows, channels], at first zeros; to be summed likewise.

  LOCKSTEP_ON_BOTH bool is_backward() const { return grad_output != nullptr; }
  LOCKSTEP_ON_BOTH int blocks() const { return static_cast<int>(pieces_of(length, kBlock)); }
  LOCKSTEP_ON_BOTH int parts() const { return static_cast<int>(pieces_of(channels, part_channels)); }
  LOCKSTEP_ON_BOTH int first_block(int segment) const {
    return static_cast<int>(int64_t{segment} * blocks() / segments);
  }
  LOCKSTEP_ON_BOTH int tokens_in(int block) const {
    return length - block * kBlock < kBlock ? length - block * kBlock : kBlock;
  }
  LOCKSTEP_ON_BOTH float* carried_by(int sample, int segment) const {
    return carried + (int64_t{sample} * segments + segment) * (kScanStates + 1) * channels;
  }
  LOCKSTEP_ON_BOTH float* states_before(int sample, int block) const {
    return states + (int64_t{sample} * blocks() + block) * kScanStates * channels;
  }
  LOCKSTEP_ON_BOTH float* grad_selection_of(int part, int64_t token_row) const {
    return grad_selection + (int64_t{part} * samples * length + token_row) * 2 * kScanStates;
  }
  LOCKSTEP_ON_BOTH float* grad_by_channel_of(int sample, int segment) const {
    return grad_by_channel + (int64_t{sample} * segments + segment) * kRows * channels;
  }

  LOCKSTEP_ON_BOTH int64_t chains() const { return int64_t{samples} * kScanStates * channels; }
  LOCKSTEP_ON_BOTH void chain(int64_t number) const {
    const auto place = static_cast<int>(number % (kScanStates * channels));
    const auto sample = static_cast<int>(number / (kScanStates * channels));
    float state = 0;
    for (int i = 0; i < segments; ++i) {
      float* const own = carried_by(sample, is_backward() ? segments - 1 - i : i);
      const float from_zero = own[place];
      own[place] = state;
      state = expf(by_channel[place] * own[kScanStates * channels + place % channels]) * state + from_zero;
    }
  }
};

/// The number of channels in a part of a scan on a GPU.
constexpr int kGpuScanChannels = 16;

const char* launch(const CausalConvolution& problem, void* stream);
const char* launch(const Scan& problem, void* stream);

}  // namespace lockstep::kernels
