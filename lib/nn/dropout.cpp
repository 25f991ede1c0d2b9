#include "lib/nn/dropout.h"

#include <ATen/ATen.h>

#include <cmath>

namespace lockstep::nn {
namespace {

constexpr int kBits = 24;

constexpr int64_t as_signed(uint64_t bits) { return static_cast<int64_t>(bits); }

/// A logical right shift. ATen's own shift is arithmetic: it copies the sign bit.
at::Tensor shift_right(const at::Tensor& bits, int by) {
  return bits.bitwise_right_shift(by).bitwise_and_(as_signed(~uint64_t{0} >> by));
}

/// Returns int64 [N, count]: the top kBits bits of what Random(key).bits() returns after `skipped` earlier calls.
at::Tensor random_bits(const at::Tensor& keys, int64_t skipped, int64_t count) {
  const at::Tensor counters = at::arange(count, keys.options()).add_(skipped + 1);
  at::Tensor bits = keys.unsqueeze(1) + counters.mul_(as_signed(0x9e3779b97f4a7c15));
  bits.bitwise_xor_(shift_right(bits, 30)).mul_(as_signed(0xbf58476d1ce4e5b9));
  bits.bitwise_xor_(shift_right(bits, 27)).mul_(as_signed(0x94d049bb133111eb));
  return shift_right(bits, 64 - kBits);
}

}  // namespace

at::Tensor Dropout::forward(const at::Tensor& input, const at::Tensor& keys) const {
  if (!is_training() || share_ == 0 || input.numel() == 0) return input;
  // Skip far ahead in each key's random stream, because its start was used for the sample's augmentation.
  const at::Tensor bits = random_bits(keys, (number_ + 1) << 40, input.numel() / input.size(0));
  const at::Tensor dropped = bits.lt(static_cast<int64_t>(std::ldexp(share_, kBits))).view(input.sizes());
  return (input / (1 - share_)).masked_fill_(dropped, 0);
}

at::Tensor Dropout::forward_by_channel(const at::Tensor& input, const at::Tensor& keys) const {
  if (!is_training() || share_ == 0) return input;
  return input * forward(at::ones({input.size(0), input.size(1), 1, 1}, input.options()), keys);
}

}  // namespace lockstep::nn
