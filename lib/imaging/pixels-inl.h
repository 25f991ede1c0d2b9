// For Highway kernels. Included once for each instruction set, hence the toggling guard.
#if defined(LOCKSTEP_PIXELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_PIXELS_INL_H
#undef LOCKSTEP_PIXELS_INL_H
#else
#define LOCKSTEP_PIXELS_INL_H
#endif

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

template <class Tag, class Bytes>
HWY_INLINE auto to_floats(Tag tag, Bytes bytes) {
  return hn::ConvertTo(tag, hn::PromoteTo(hn::RebindToSigned<Tag>(), bytes));
}

template <class Tag>
HWY_INLINE auto load_bytes(Tag tag, const uint8_t* bytes) {
  return to_floats(tag, hn::LoadU(hn::Rebind<uint8_t, Tag>(), bytes));
}

/// Rounds and saturates.
template <class Tag>
HWY_INLINE auto to_bytes(Tag /*tag*/, hn::Vec<Tag> floats) {
  return hn::DemoteTo(hn::Rebind<uint8_t, Tag>(), hn::NearestInt(floats));
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
