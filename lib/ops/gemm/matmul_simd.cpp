#include "lib/ops/gemm/matmul_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/gemm/matmul_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/gemm/register_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

struct FloatTerms {
  using Floats = hn::Vec<Wide>;
  static HWY_INLINE Floats add(Floats sums, Floats left, Floats right) { return hn::MulAdd(left, right, sums); }
  static HWY_INLINE Floats finish(Floats sums, size_t /*row*/, size_t /*column*/) { return sums; }
};

void multiply(const Product& product) { multiply_in_blocks(product, FloatTerms()); }

void add_to(float* sums, const float* values, size_t count) {
  for_each_vector(count, [=](auto tag, size_t i) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(tag, sums + i), hn::LoadU(tag, values + i)), tag, sums + i);
  });
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(multiply);
HWY_EXPORT(add_to);

void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }
void add_to(float* sums, const float* values, size_t count) { HWY_DYNAMIC_DISPATCH(add_to)(sums, values, count); }

}  // namespace lockstep::simd
#endif
