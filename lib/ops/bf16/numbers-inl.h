// Loads and stores that convert between float vectors and float32 or bfloat16 memory, so that one kernel serves both
// types. Included once for each instruction set, hence the toggling guard.
#if defined(LOCKSTEP_NUMBERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_NUMBERS_INL_H
#undef LOCKSTEP_NUMBERS_INL_H
#else
#define LOCKSTEP_NUMBERS_INL_H
#endif

#include <cmath>
#include <cstring>

#include "lib/core/vectors-inl.h"
#include "lib/ops/bf16/numbers.h"

// Older releases of Highway cannot export a template. These give a kernel's instantiations the names NAME_float and
// NAME_bf16, and export those.
// NOLINTBEGIN(bugprone-macro-parentheses): the name of a template cannot stand in parentheses.
#define LOCKSTEP_FOR_BOTH_TYPES(name)         \
  constexpr auto& name##_float = name<float>; \
  constexpr auto& name##_bf16 = name<Bf16>;
// NOLINTEND(bugprone-macro-parentheses)
#define LOCKSTEP_EXPORT_BOTH_TYPES(name) \
  HWY_EXPORT(name##_float);              \
  HWY_EXPORT(name##_bf16)

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

using Floats = hn::Vec<Wide>;
using WordTag = hn::RebindToUnsigned<Wide>;
using Words = hn::Vec<WordTag>;
using HalfTag = hn::Rebind<uint16_t, Wide>;
using Halves = hn::Vec<HalfTag>;

/// Says how many lanes a load or a store touches. The other lanes load as zero.
struct AllLanes {};
struct FirstLanes {
  size_t count;
};

/// Calls body(lanes, i) over [0, count): with AllLanes while whole vectors fit, and with FirstLanes for the rest.
template <class Body>
HWY_INLINE void for_each_lanes(size_t count, const Body& body) {
  size_t i = 0;
  for (; i + kWideLanes <= count; i += kWideLanes) body(AllLanes(), i);
  if (i < count) body(FirstLanes{count - i}, i);
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, AllLanes /*lanes*/, const void* from) {
  return hn::LoadU(tag, static_cast<const hn::TFromD<Tag>*>(from));
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, FirstLanes lanes, const void* from) {
#if HWY_TARGET == HWY_AVX3  // Only AVX-512 leaves the memory behind masked lanes untouched, whatever their width.
  return hn::MaskedLoad(hn::FirstN(tag, lanes.count), tag, static_cast<const hn::TFromD<Tag>*>(from));
#else
  std::array<hn::TFromD<Tag>, kWideLanes> values{};
  std::memcpy(values.data(), from, lanes.count * sizeof(values[0]));
  return hn::LoadU(tag, values.data());
#endif
}

template <class Tag>
HWY_INLINE void store_lanes(hn::Vec<Tag> vector, Tag tag, AllLanes /*lanes*/, void* to) {
  hn::StoreU(vector, tag, static_cast<hn::TFromD<Tag>*>(to));
}

template <class Tag>
HWY_INLINE void store_lanes(hn::Vec<Tag> vector, Tag tag, FirstLanes lanes, void* to) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(vector, hn::FirstN(tag, lanes.count), tag, static_cast<hn::TFromD<Tag>*>(to));
#else
  std::array<hn::TFromD<Tag>, kWideLanes> values;
  hn::StoreU(vector, tag, values.data());
  std::memcpy(to, values.data(), lanes.count * sizeof(values[0]));
#endif
}

#if HWY_TARGET == HWY_AVX3
inline const bool kRoundsInOneInstruction = (__builtin_cpu_init(), __builtin_cpu_supports("avx512bf16"));
#endif

/// Rounds to the nearest bfloat16, with ties to even. Older releases of Highway would truncate.
HWY_INLINE Halves to_halves(Floats values) {
#if HWY_TARGET == HWY_AVX3
  if (HWY_LIKELY(kRoundsInOneInstruction)) {
    Halves rounded;
    // Volatile, or the compiler could run it ahead of the test.
    asm volatile("vcvtneps2bf16 %1, %0" : "=v"(rounded.raw) : "v"(values.raw));
    return rounded;
  }
#endif
  const WordTag tag;
  const Words bits = hn::BitCast(tag, hn::IfThenElse(hn::Eq(values, values), values, hn::Set(Wide(), NAN)));
  const Words is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
  const Words rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, is_odd), hn::Set(tag, 0x7FFF)));
  return hn::DemoteTo(HalfTag(), hn::BitCast(hn::RebindToSigned<Wide>(), rounded));
}

template <class Lanes>
HWY_INLINE Halves load_halves(Lanes lanes, const Bf16* from) {
  return load_lanes(HalfTag(), lanes, from);
}

template <class Lanes>
HWY_INLINE Halves load_halves(Lanes lanes, const float* from) {
  return to_halves(load_lanes(Wide(), lanes, from));
}

template <class Lanes>
HWY_INLINE Floats load(Lanes lanes, const float* from) {
  return load_lanes(Wide(), lanes, from);
}

template <class Lanes>
HWY_INLINE Floats load(Lanes lanes, const Bf16* from) {
  return hn::BitCast(Wide(), hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), load_halves(lanes, from))));
}

template <class Lanes>
HWY_INLINE void store(Floats values, Lanes lanes, float* to) {
  store_lanes(values, Wide(), lanes, to);
}

template <class Lanes>
HWY_INLINE void store(Floats values, Lanes lanes, Bf16* to) {
  store_lanes(to_halves(values), HalfTag(), lanes, to);
}

/// Multiplies `values` by `slope` where `sign` is not positive: a leaky ReLU, or its derivative. Max() would hide a
/// NaN.
HWY_INLINE Floats sloped(Floats sign, Floats values, float slope) {
  return hn::IfThenElse(hn::Le(sign, hn::Zero(Wide())), hn::Mul(values, hn::Set(Wide(), slope)), values);
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
