#pragma once

// The instructions with which this processor multiplies bfloat16 matrices. This header does not include LibTorch,
// because the SIMD kernels include it.

#include <string_view>
#include <vector>

namespace lockstep {

enum class Bf16Unit {
  emulated_amx,  ///< AMX's instructions as plain loops. It is very slow, and meant for tests.
  emulated,      ///< Float32 instructions on widened values. It works everywhere, and is slower than float32.
  avx512,        ///< AVX512-BF16, which has twice the float32 rate on AMD processors, but half of it on Intel's.
  amx,           ///< Intel's tile unit.
};

/// The units that this processor and its operating system can run, whether they are fast or not.
const std::vector<Bf16Unit>& supported_bf16_units();

/// The unit that the kernels use. It is the fastest one of this processor, unless the environment variable
/// LOCKSTEP_BF16_UNIT names another. Throws an InputError if that variable names no supported unit.
Bf16Unit bf16_unit();

/// Makes the kernels use another supported unit. It is meant for tests.
void use_bf16_unit(Bf16Unit unit);

/// Returns the name of the enumerator.
std::string_view name_of(Bf16Unit unit);

}  // namespace lockstep
