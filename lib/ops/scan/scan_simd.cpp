// A vector's lanes are channels, so only the gradients of B and C need sums across lanes.

#include "lib/ops/scan/scan_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/scan/scan_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

#include "lib/ops/norm/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

using kernels::CausalConvolution;
using kernels::kScanStates;
using kernels::Scan;
using ForTokens = std::array<Floats, Scan::kBlock>;

/// States and their gradients decay into subnormal numbers, which are very slow on x86.
class FlushToZero {
#if HWY_ARCH_X86
 public:
  FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(before_); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

 private:
  unsigned before_ = _MM_GET_FLUSH_ZERO_MODE();
#endif
};

HWY_INLINE Floats softplus(Floats x) {
  // ln(1 + y) is 2 artanh(y / (2 + y)), whose series converges quickly for y up to 1.
  const Floats y = exponential(hn::Neg(hn::Abs(x)));
  const Floats s = hn::Div(y, hn::Add(y, splat(2)));
  const Floats series = polynomial(hn::Mul(s, s), 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F);
  return hn::MulAdd(s, series, hn::IfThenZeroElse(hn::Lt(x, splat(0)), x));
}

HWY_FLATTEN void convolve_causally(const CausalConvolution& p, int sample, int piece) {
  constexpr int kTaps = CausalConvolution::kTaps;
  constexpr int kReach = kTaps - 1;
  constexpr int kMostRows = CausalConvolution::kPiece + 2 * kReach;
  const bool is_backward = p.grad_output != nullptr;
  // Row i has the position first + i. The gradient of an input depends on the outputs after it.
  const int first = piece * CausalConvolution::kPiece - kReach;
  const int own = std::min(CausalConvolution::kPiece, p.length - first - kReach);
  const int rows = std::min(own + (is_backward ? 2 : 1) * kReach, p.length - first);
  std::array<int64_t, kMostRows> places{};
  for (int i = std::max(0, -first); i < rows; ++i) places[i] = p.row(sample, first + i) * p.channels;

  const Curve<ops::Activation::silu> silu;
  for_each_lanes(p.channels, [&](auto lanes, size_t e) HWY_ATTR {
    std::array<Floats, kTaps + 1> weights;
    for (int64_t k = 0; k <= kTaps; ++k) weights[k] = load(lanes, p.weights + k * p.channels + e);
    std::array<Floats, kMostRows> x;
    for (int i = 0; i < rows; ++i) x[i] = first + i < 0 ? splat(0) : load(lanes, p.input + places[i] + e);
    const auto sum_at = [&](int i) HWY_ATTR {
      Floats sum = weights[kTaps];
      for (int k = 0; k < kTaps; ++k) sum = hn::MulAdd(weights[k], x[i - kReach + k], sum);
      return sum;
    };
    if (!is_backward) {
      for (int i = kReach; i < rows; ++i) store(silu.of(sum_at(i)), lanes, p.result + places[i] + e);
      return;
    }

    std::array<Floats, kMostRows> passed;
    for (int i = kReach; i < own + 2 * kReach; ++i)
      passed[i] = i < rows ? silu.back(sum_at(i), load(lanes, p.grad_output + places[i] + e)) : splat(0);
    std::array<Floats, kTaps + 1> of_weights;
    of_weights.fill(splat(0));
    for (int i = kReach; i < own + kReach; ++i) {
      Floats of_input = splat(0);
      for (int k = 0; k < kTaps; ++k) {
        of_input = hn::MulAdd(weights[k], passed[i + kReach - k], of_input);
        of_weights[k] = hn::MulAdd(passed[i], x[i - kReach + k], of_weights[k]);
      }
      of_weights[kTaps] = hn::Add(of_weights[kTaps], passed[i]);
      store(of_input, lanes, p.result + places[i] + e);
    }
    float* const sums = p.grad_weights + (int64_t{sample} * p.pieces() + piece) * (kTaps + 1) * p.channels + e;
    for (int64_t k = 0; k <= kTaps; ++k) store(of_weights[k], lanes, sums + k * p.channels);
  });
}

/// One block of tokens, of which one vector of channels at a time is loaded.
struct Block {
  HWY_INLINE Block(const Scan& problem, int sample, int number) : p(problem), tokens(problem.tokens_in(number)) {
    for (int t = 0; t < tokens; ++t) {
      rows[t] = p.row(sample, number * Scan::kBlock + t);
      for (int i = 0; i < 2 * kScanStates; ++i) selection[i][t] = p.selection[rows[t] * 2 * kScanStates + i];
    }
  }

  /// Calls body(lanes, first channel) for each vector of the part's channels, after loading it.
  template <class Body>
  HWY_INLINE void for_each_vector(int part, const Body& body) {
    const int first = part * p.part_channels;
    for_each_lanes(std::min(p.part_channels, p.channels - first), [&](auto lanes, size_t i) HWY_ATTR {
      const size_t e = first + i;
      const Floats bias = load(lanes, p.by_channel + at(Scan::kBiasRow, e));
      for (int t = 0; t < tokens; ++t) {
        input[t] = load(lanes, p.input + at(rows[t], e));
        raw_step[t] = hn::Add(load(lanes, p.step + at(rows[t], e)), bias);
        if (p.is_backward()) gradient[t] = load(lanes, p.grad_output + at(rows[t], e));
      }
      for (int t = 0; t < tokens; ++t) {
        step[t] = p.applies_softplus ? softplus(raw_step[t]) : raw_step[t];
        drive[t] = hn::Mul(step[t], input[t]);
      }
      body(lanes, e);
    });
  }

  /// The place of a channel in a row of any array with one column for each channel.
  HWY_INLINE int64_t at(int64_t row, size_t channel) const { return row * p.channels + static_cast<int64_t>(channel); }
  HWY_INLINE Floats decay(int t, Floats rate) const { return exponential(hn::Mul(step[t], rate)); }
  HWY_INLINE Floats b(int t, int n) const { return splat(selection[n][t]); }
  HWY_INLINE Floats c(int t, int n) const { return splat(selection[kScanStates + n][t]); }

  ForTokens input;
  ForTokens raw_step;
  ForTokens step;
  ForTokens drive;
  ForTokens gradient;
  const Scan& p;
  int tokens;
  std::array<int64_t, Scan::kBlock> rows;
  std::array<std::array<float, Scan::kBlock>, size_t{2} * kScanStates> selection;
};

template <class Lanes>
HWY_INLINE void add_to(float* sum, Lanes lanes, Floats values) {
  store(hn::Add(load(lanes, sum), values), lanes, sum);
}

/// Calls body(the block's number) for the blocks of a segment, in the direction of the pass.
template <class Body>
HWY_INLINE void for_each_block(const Scan& p, int segment, const Body& body) {
  [[maybe_unused]] const FlushToZero flush;
  const int first = p.first_block(segment);
  const int end = p.first_block(segment + 1);
  for (int i = first; i < end; ++i) body(p.is_backward() ? first + end - 1 - i : i);
}

HWY_FLATTEN void summarise_segment(const Scan& p, const ScanShare& share) {
  float* const carried = p.carried_by(share.sample, share.segment);
  for_each_block(p, share.segment, [&](int number) HWY_ATTR {
    Block block(p, share.sample, number);
    block.for_each_vector(share.part, [&](auto lanes, size_t e) HWY_ATTR {
      for (int n = 0; n < kScanStates; ++n) {
        const Floats rate = load(lanes, p.by_channel + block.at(n, e));
        Floats state = load(lanes, carried + block.at(n, e));
        if (p.is_backward()) {
          for (int t = block.tokens - 1; t >= 0; --t)
            state = hn::Mul(block.decay(t, rate), hn::MulAdd(block.gradient[t], block.c(t, n), state));
        } else {
          for (int t = 0; t < block.tokens; ++t)
            state = hn::MulAdd(block.decay(t, rate), state, hn::Mul(block.drive[t], block.b(t, n)));
        }
        store(state, lanes, carried + block.at(n, e));
      }
      Floats steps = splat(0);
      for (int t = 0; t < block.tokens; ++t) steps = hn::Add(steps, block.step[t]);
      add_to(carried + block.at(kScanStates, e), lanes, steps);
    });
  });
}

HWY_INLINE void scan_forwards(const Scan& p, const ScanShare& share, int number) {
  float* const carried = p.carried_by(share.sample, share.segment);
  Block block(p, share.sample, number);
  block.for_each_vector(share.part, [&](auto lanes, size_t e) HWY_ATTR {
    const Floats skip = load(lanes, p.by_channel + block.at(Scan::kSkipRow, e));
    ForTokens output;
    for (int t = 0; t < block.tokens; ++t) output[t] = hn::Mul(skip, block.input[t]);
    for (int n = 0; n < kScanStates; ++n) {
      const Floats rate = load(lanes, p.by_channel + block.at(n, e));
      Floats state = load(lanes, carried + block.at(n, e));
      if (p.states != nullptr) store(state, lanes, p.states_before(share.sample, number) + block.at(n, e));
      for (int t = 0; t < block.tokens; ++t) {
        state = hn::MulAdd(block.decay(t, rate), state, hn::Mul(block.drive[t], block.b(t, n)));
        output[t] = hn::MulAdd(state, block.c(t, n), output[t]);
      }
      store(state, lanes, carried + block.at(n, e));
    }
    for (int t = 0; t < block.tokens; ++t) store(output[t], lanes, p.result + block.at(block.rows[t], e));
  });
}

HWY_INLINE void scan_backwards(const Scan& p, const ScanShare& share, int number) {
  float* const carried = p.carried_by(share.sample, share.segment);
  float* const of_channels = p.grad_by_channel_of(share.sample, share.segment);
  Block block(p, share.sample, number);
  std::array<ForTokens, size_t{2} * kScanStates> of_selection;
  for (ForTokens& sums : of_selection) sums.fill(splat(0));

  block.for_each_vector(share.part, [&](auto lanes, size_t e) HWY_ATTR {
    ForTokens of_drive;
    ForTokens of_step;
    of_drive.fill(splat(0));
    of_step.fill(splat(0));
    for (int n = 0; n < kScanStates; ++n) {
      const Floats rate = load(lanes, p.by_channel + block.at(n, e));
      ForTokens decay;
      ForTokens decayed;  // The state before the token, times its decay.
      ForTokens& of_b = of_selection[n];
      ForTokens& of_c = of_selection[kScanStates + n];
      Floats state = load(lanes, p.states_before(share.sample, number) + block.at(n, e));
      for (int t = 0; t < block.tokens; ++t) {
        decay[t] = block.decay(t, rate);
        decayed[t] = hn::Mul(decay[t], state);
        state = hn::MulAdd(decay[t], state, hn::Mul(block.drive[t], block.b(t, n)));
        of_c[t] = hn::MulAdd(block.gradient[t], state, of_c[t]);
      }
      Floats of_state = load(lanes, carried + block.at(n, e));
      Floats next_decay = splat(1);
      Floats of_rate = splat(0);
      for (int t = block.tokens - 1; t >= 0; --t) {
        of_state = hn::MulAdd(next_decay, of_state, hn::Mul(block.gradient[t], block.c(t, n)));
        next_decay = decay[t];
        const Floats of_exponent = hn::Mul(of_state, decayed[t]);
        of_rate = hn::MulAdd(of_exponent, block.step[t], of_rate);
        of_step[t] = hn::MulAdd(of_exponent, rate, of_step[t]);
        of_drive[t] = hn::MulAdd(of_state, block.b(t, n), of_drive[t]);
        of_b[t] = hn::MulAdd(of_state, block.drive[t], of_b[t]);
      }
      store(hn::Mul(next_decay, of_state), lanes, carried + block.at(n, e));
      add_to(of_channels + block.at(n, e), lanes, of_rate);
    }

    const Floats skip = load(lanes, p.by_channel + block.at(Scan::kSkipRow, e));
    Floats of_skip = splat(0);
    Floats of_bias = splat(0);
    for (int t = 0; t < block.tokens; ++t) {
      Floats of_raw_step = hn::MulAdd(of_drive[t], block.input[t], of_step[t]);
      if (p.applies_softplus) of_raw_step = hn::Mul(of_raw_step, sigmoid(block.raw_step[t]));
      of_bias = hn::Add(of_bias, of_raw_step);
      of_skip = hn::MulAdd(block.gradient[t], block.input[t], of_skip);
      const int64_t place = block.at(block.rows[t], e);
      store(of_raw_step, lanes, p.grad_step + place);
      store(hn::MulAdd(of_drive[t], block.step[t], hn::Mul(block.gradient[t], skip)), lanes, p.result + place);
    }
    add_to(of_channels + block.at(Scan::kSkipRow, e), lanes, of_skip);
    add_to(of_channels + block.at(Scan::kBiasRow, e), lanes, of_bias);
  });

  for (int t = 0; t < block.tokens; ++t) {
    float* const sums = p.grad_selection_of(share.part, block.rows[t]);
    for (int i = 0; i < 2 * kScanStates; ++i) sums[i] = hn::GetLane(hn::SumOfLanes(Wide(), of_selection[i][t]));
  }
}

HWY_FLATTEN void scan_segment(const Scan& p, const ScanShare& share) {
  for_each_block(p, share.segment, [&](int number) HWY_ATTR {
    if (p.is_backward()) {
      scan_backwards(p, share, number);
    } else {
      scan_forwards(p, share, number);
    }
  });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(convolve_causally);
HWY_EXPORT(summarise_segment);
HWY_EXPORT(scan_segment);

void convolve_causally(const kernels::CausalConvolution& problem, int sample, int piece) {
  HWY_DYNAMIC_DISPATCH(convolve_causally)(problem, sample, piece);
}

void summarise_segment(const kernels::Scan& problem, const ScanShare& share) {
  HWY_DYNAMIC_DISPATCH(summarise_segment)(problem, share);
}

void scan_segment(const kernels::Scan& problem, const ScanShare& share) {
  HWY_DYNAMIC_DISPATCH(scan_segment)(problem, share);
}

}  // namespace lockstep::simd
#endif
