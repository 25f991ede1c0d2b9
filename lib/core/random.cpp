#include "lib/core/random.h"

#include <algorithm>
#include <bit>

namespace lockstep {

// Each half has at least 3 bits, because a narrower Feistel network shuffles visibly unevenly.
Permutation::Permutation(int64_t size, Key key)
    : size_(size),
      key_(key),
      half_bits_(std::max(3, (static_cast<int>(std::bit_width(static_cast<uint64_t>(size - 1))) + 1) / 2)) {}

// A Feistel network permutes the next power of four; applying it until the value is in range permutes the range.
int64_t Permutation::operator()(int64_t position) const {
  constexpr uint64_t kRounds = 8;
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  auto value = static_cast<uint64_t>(position);
  do {
    uint64_t left = value >> half_bits_;
    uint64_t right = value & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t mixed = left ^ (scramble(key_ ^ (right * kRounds + round)) & mask);
      left = right;
      right = mixed;
    }
    value = (left << half_bits_) | right;
  } while (value >= static_cast<uint64_t>(size_));
  return static_cast<int64_t>(value);
}

}  // namespace lockstep
