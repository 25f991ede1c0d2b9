#pragma once

#include <bit>
#include <cstdint>

namespace lockstep::simd {

/// A bfloat16 number: the upper half of a float.
struct Bf16 {
  uint16_t bits;
};

inline float to_float(Bf16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16U); }
inline float to_float(float value) { return value; }

/// Two bfloat16 numbers that are consecutive terms of one sum. Both AMX and AVX512-BF16 multiply such pairs.
struct Pair {
  Bf16 first;
  Bf16 second;
};

}  // namespace lockstep::simd
