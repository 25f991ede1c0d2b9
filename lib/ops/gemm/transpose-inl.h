// For Highway kernels. Included once for each instruction set, hence the toggling guard.
#if defined(LOCKSTEP_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_TRANSPOSE_INL_H
#undef LOCKSTEP_TRANSPOSE_INL_H
#else
#define LOCKSTEP_TRANSPOSE_INL_H
#endif

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Transposes a square whose side is one vector's length, and whose rows are load(i).
template <class Load>
HWY_INLINE void transpose_square(const Load& load, float* to, size_t to_stride) {
  const Wide tag;
  std::array<hn::Vec<Wide>, kWideLanes> block;
  unrolled<kWideLanes>([&](auto i) HWY_ATTR { block[i] = load(i); });
#if HWY_TARGET != HWY_SCALAR
  // Each round of unzipping moves one bit of an element's position from its column index to its row index.
  unrolled<hwy::CeilLog2(kWideLanes)>([&](auto /*round*/) HWY_ATTR {
    const auto before = block;
    unrolled<kWideLanes / 2>([&](auto i) HWY_ATTR {
      block[i] = hn::ConcatEven(tag, before[2 * i + 1], before[2 * i]);
      block[i + kWideLanes / 2] = hn::ConcatOdd(tag, before[2 * i + 1], before[2 * i]);
    });
  });
#endif
  unrolled<kWideLanes>([&](auto i) HWY_ATTR { hn::StoreU(block[i], tag, to + i * to_stride); });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
