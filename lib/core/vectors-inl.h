// For Highway kernels. Included once for each instruction set, hence the toggling guard.
#if defined(LOCKSTEP_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_VECTORS_INL_H
#undef LOCKSTEP_VECTORS_INL_H
#else
#define LOCKSTEP_VECTORS_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Calls body(tag, i) over [0, count): with whole float vectors while they fit, then with single lanes.
template <class Body>
HWY_INLINE void for_each_vector(size_t count, const Body& body) {
  const hn::ScalableTag<float> whole;
  size_t i = 0;
  for (; i + hn::Lanes(whole) <= count; i += hn::Lanes(whole)) body(whole, i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
