// For Highway kernels. Included once for each instruction set, hence the toggling guard.
#if defined(LOCKSTEP_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_VECTORS_INL_H
#undef LOCKSTEP_VECTORS_INL_H
#else
#define LOCKSTEP_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A SIMD vector whose fixed length divides 16. Unlike a scalable vector, it can be an element of an array.
using Wide = hn::CappedTag<float, 16>;
constexpr size_t kWideLanes = hn::MaxLanes(Wide());

/// Calls body(0) to body(kCount - 1) with constant indices, so that an array of vectors can live in registers.
template <size_t kCount, size_t kFirst = 0, class Body>
HWY_INLINE void unrolled(const Body& body) {
  if constexpr (kFirst < kCount) {
    body(std::integral_constant<size_t, kFirst>());
    unrolled<kCount, kFirst + 1>(body);
  }
}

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
