#include "lib/nn/keyed_random.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

// The numbers are the top bits of what Random(key).bits() returns, which is the SplitMix64 generator.

namespace lockstep::nn {
namespace {

constexpr int kBits = 24;
constexpr float kUnit = 1.0F / (1 << kBits);
constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;
constexpr uint64_t kFirstFactor = 0xbf58476d1ce4e5b9;
constexpr uint64_t kSecondFactor = 0x94d049bb133111eb;

constexpr int64_t as_signed(uint64_t bits) { return static_cast<int64_t>(bits); }

/// A logical right shift. ATen's own shift is arithmetic: it copies the sign bit.
at::Tensor shift_right(const at::Tensor& bits, int by) {
  return bits.bitwise_right_shift(by).bitwise_and_(as_signed(~uint64_t{0} >> by));
}

at::Tensor on_any_device(const at::Tensor& keys, int64_t skipped, int64_t count) {
  const at::Tensor counters = at::arange(count, keys.options()).add_(skipped + 1);
  at::Tensor bits = keys.unsqueeze(1) + counters.mul_(as_signed(kIncrement));
  bits.bitwise_xor_(shift_right(bits, 30)).mul_(as_signed(kFirstFactor));
  bits.bitwise_xor_(shift_right(bits, 27)).mul_(as_signed(kSecondFactor));
  return shift_right(bits, 64 - kBits).to(at::kFloat).mul_(kUnit);
}

at::Tensor in_one_pass(const at::Tensor& keys, int64_t skipped, int64_t count) {
  constexpr int64_t kNumbersWorthAThread = 1 << 13;
  at::Tensor result = at::empty({keys.size(0), count}, at::kFloat);
  const auto key_of = keys.accessor<int64_t, 1>();
  float* const numbers = ops::floats(result);
  const auto fill = [&](int64_t row, int64_t first, int64_t length) {
    for (int64_t i = first; i < first + length; ++i) {
      uint64_t bits = key_of[row] + (skipped + 1 + i) * kIncrement;
      bits = (bits ^ (bits >> 30U)) * kFirstFactor;
      bits = (bits ^ (bits >> 27U)) * kSecondFactor;
      numbers[row * count + i] = static_cast<float>(static_cast<int32_t>(bits >> (64 - kBits))) * kUnit;
    }
  };
  ops::for_each_share(
      result.numel(), ops::threads_for(result.numel(), kNumbersWorthAThread),
      [&](int64_t /*share*/, int64_t begin, int64_t end) { ops::for_each_run(begin, end, count, fill); });
  return result;
}

}  // namespace

at::Tensor keyed_uniform(const at::Tensor& keys, int64_t stream, int64_t count) {
  // Skip far ahead in each key's random stream, because its start was used for the sample's augmentation.
  const int64_t skipped = (stream + 1) << 40;
  return keys.is_cpu() && ops::are_tuned_kernels_enabled() ? in_one_pass(keys, skipped, count)
                                                           : on_any_device(keys, skipped, count);
}

at::Tensor falls_below(const at::Tensor& uniform, double probability) {
  return uniform.lt(std::floor(probability / kUnit) * kUnit);
}

}  // namespace lockstep::nn
