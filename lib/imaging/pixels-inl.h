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

/// Returns the hue in sixths of a turn, from -1 to 5, where red is 0. `high` is the largest of the three channels, and
/// `chroma` is the largest minus the smallest.
template <class Tag, class Floats>
HWY_INLINE Floats hue_in_sixths(Tag tag, Floats red, Floats green, Floats blue, Floats high, Floats chroma) {
  const auto red_leads = hn::Eq(red, high);
  const auto green_leads = hn::Eq(green, high);
  const Floats lean = hn::IfThenElse(red_leads, hn::Sub(green, blue),
                                     hn::IfThenElse(green_leads, hn::Sub(blue, red), hn::Sub(red, green)));
  const Floats primary =
      hn::IfThenZeroElse(red_leads, hn::IfThenElse(green_leads, hn::Set(tag, 2.0F), hn::Set(tag, 4.0F)));
  return hn::Add(hn::Div(lean, hn::Max(chroma, hn::Set(tag, 1e-6F))), primary);
}

/// The inverse of hue_in_sixths(): returns the red (0), green (1) or blue (2) channel, for a hue in any range.
template <class Tag, class Floats>
HWY_INLINE Floats channel_of_hue(Tag tag, Floats sixths, int channel, Floats high, Floats chroma) {
  Floats angle = hn::Add(sixths, hn::Set(tag, static_cast<float>(5 - 2 * channel)));
  angle = hn::NegMulAdd(hn::Floor(hn::Mul(angle, hn::Set(tag, 1.0F / 6))), hn::Set(tag, 6.0F), angle);
  const Floats lack = hn::Clamp(hn::Min(angle, hn::Sub(hn::Set(tag, 4.0F), angle)), hn::Zero(tag), hn::Set(tag, 1.0F));
  return hn::NegMulAdd(chroma, lack, high);
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
