#pragma once

// Keyed random numbers: every draw is a pure function of a key, so it is the same on any rank and thread and
// after a resume. Runs and data sets depend on these exact functions.

#include <cstdint>

namespace lockstep {

using Key = uint64_t;

/// SplitMix64's step and output function.
constexpr uint64_t scramble(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

/// Derives an independent key from each sequence of integers, such as (seed, epoch, position).
template <class... Parts>
constexpr Key make_key(Parts... parts) {
  Key key = 0;
  ((key = scramble(scramble(key) ^ static_cast<uint64_t>(parts))), ...);
  return key;
}

/// The stream of numbers that belongs to one key.
class Random {
 public:
  explicit Random(Key key) : key_(key) {}

  uint64_t bits() { return scramble(key_ + 0x9e3779b97f4a7c15 * counter_++); }
  /// Returns a uniform number in [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  /// Returns a uniform integer in [0, count).
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(count)); }
  bool chance(double probability) { return uniform() < probability; }

 private:
  Key key_;
  uint64_t counter_ = 0;
};

/// A shuffle of [0, size) that needs no memory: any element can be asked for directly.
class Permutation {
 public:
  Permutation(int64_t size, Key key);
  int64_t operator()(int64_t position) const;

 private:
  int64_t size_;
  Key key_;
  int half_bits_;
};

}  // namespace lockstep
