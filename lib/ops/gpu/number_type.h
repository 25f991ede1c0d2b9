#pragma once

#include <cstdint>

#include "lib/ops/gpu/on_both.h"

namespace lockstep::kernels {

/// The type of the values that a GPU kernel loads and stores. Its arithmetic is in float32 with all of them.
enum class NumberType : uint8_t { float32, bfloat16, float16 };

/// The number of bytes that a thread loads at once, and the alignment that such a load needs.
constexpr int kWideBytes = 16;

/// The number of consecutive channels that one thread handles: a wide load's worth if that divides them, or else 1.
inline int channels_per_thread(NumberType type, int channels) {
  const int wide = kWideBytes / (type == NumberType::float32 ? 4 : 2);
  return channels % wide == 0 ? wide : 1;
}

LOCKSTEP_ON_BOTH inline int64_t pieces_of(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }

}  // namespace lockstep::kernels
