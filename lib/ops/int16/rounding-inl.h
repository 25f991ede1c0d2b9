// Rounds floats to the words of int16_simd.h. Included once for each instruction set, hence the toggling guard.
#if defined(LOCKSTEP_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_ROUNDING_INL_H
#undef LOCKSTEP_ROUNDING_INL_H
#else
#define LOCKSTEP_ROUNDING_INL_H
#endif

#include "lib/ops/bf16/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Returns words whose halves are `first * factor` and `second * factor`, rounded to the nearest int16.
HWY_INLINE Floats round_to_words(Floats first, Floats second, Floats factor) {
  // A float of this size has no fraction, and its last 16 bits are the integer that was added to it.
  const Floats shifter = hn::Set(Wide(), 0x1.8p23F);
  const Words low = hn::BitCast(WordTag(), hn::MulAdd(first, factor, shifter));
  const Words high = hn::BitCast(WordTag(), hn::MulAdd(second, factor, shifter));
  return hn::BitCast(Wide(), hn::OrAnd(hn::ShiftLeft<16>(high), low, hn::Set(WordTag(), 0xFFFF)));
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
