// A PairProduct in vector registers, with AVX512-BF16's dot product or with an emulation of it.

#include "lib/core/simd_targets.h"
#include "lib/ops/bf16/pair_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/bf16/pair_product_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/bf16/numbers-inl.h"
#include "lib/ops/gemm/register_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// Adds the products of both halves of each word to `sums`, the upper halves first, as vdpbf16ps does.
template <bool kHasInstruction>
HWY_INLINE Floats add_pair_products(Floats sums, Words left, Words right) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kHasInstruction) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
    return sums;
  }
#endif
  const auto upper = [](Words pairs)
                         HWY_ATTR { return hn::BitCast(Wide(), hn::And(pairs, hn::Set(WordTag(), 0xFFFF0000))); };
  const auto lower = [](Words pairs) HWY_ATTR { return hn::BitCast(Wide(), hn::ShiftLeft<16>(pairs)); };
  return hn::MulAdd(lower(left), lower(right), hn::MulAdd(upper(left), upper(right), sums));
}

/// A block of c that stays in registers.
template <bool kHasInstruction, size_t kRows, size_t kVectors>
HWY_NOINLINE HWY_FLATTEN void multiply_block(const PairProduct& p, size_t row, size_t column, Prefetch* prefetch) {
  float* const c = p.c + row * p.c_stride + column;
  const int64_t c_stride = p.c_stride;
  const bool adds = p.adds_to_c;
  std::array<std::array<Floats, kVectors>, kRows> sums;
  std::array<const Bf16*, kRows> a;
  std::array<const Pair*, kVectors> b;
  unrolled<kRows>([&](auto i) HWY_ATTR {
    a[i] = p.a + (p.a_rows != nullptr ? p.a_rows[row + i] : row + i) * p.a_stride;
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      sums[i][j] = adds ? load(AllLanes(), c + i * c_stride + j * kWideLanes) : hn::Zero(Wide());
    });
  });
  unrolled<kVectors>([&](auto j) HWY_ATTR {
    const size_t first = column + j * kWideLanes;
    b[j] = p.b + p.b_groups[first / kGroup] + first % kGroup;
  });
  const int64_t b_stride = p.b_stride;
  for (const Step step : p.steps) {
    const int64_t end = step.a_offset + 2 * int64_t{step.pairs};
    for (int64_t term = step.a_offset, b_offset = step.first_pair * b_stride; term < end;
         term += 2, b_offset += b_stride) {
      std::array<Words, kVectors> right;
      unrolled<kVectors>([&](auto j) HWY_ATTR { right[j] = load_lanes(WordTag(), AllLanes(), b[j] + b_offset); });
      unrolled<kRows>([&](auto i) HWY_ATTR {
        uint32_t word = 0;
        std::memcpy(&word, a[i] + term, sizeof(word));
        const Words left = hn::Set(WordTag(), word);
        unrolled<kVectors>(
            [&](auto j) HWY_ATTR { sums[i][j] = add_pair_products<kHasInstruction>(sums[i][j], left, right[j]); });
      });
    }
    prefetch->advance<8>();
  }
  unrolled<kRows>([&](auto i) HWY_ATTR {
    unrolled<kVectors>([&](auto j) HWY_ATTR { store(sums[i][j], AllLanes(), c + i * c_stride + j * kWideLanes); });
  });
}

template <bool kHasInstruction, size_t kRows, size_t kVectors>
void multiply_strips(const PairProduct& p, size_t& column, Prefetch* prefetch) {
  for_each_block<kRows, kVectors>(p.rows, p.columns, column, [&](auto rows, size_t row) HWY_ATTR {
    multiply_block<kHasInstruction, rows, kVectors>(p, row, column, prefetch);
  });
}

void multiply_in_vectors(const PairProduct& product, Prefetch* prefetch, [[maybe_unused]] bool has_instruction) {
  size_t column = 0;
  if constexpr (kWideLanes == 16) {  // There are 32 registers.
    if (has_instruction) {
      multiply_strips<true, 6, 4>(product, column, prefetch);
      multiply_strips<true, 6, 3>(product, column, prefetch);
      multiply_strips<true, 8, 2>(product, column, prefetch);
      multiply_strips<true, 8, 1>(product, column, prefetch);
    }
    multiply_strips<false, 4, 4>(product, column, prefetch);
    multiply_strips<false, 4, 1>(product, column, prefetch);
  } else {
    multiply_strips<false, 4, 2>(product, column, prefetch);
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(multiply_in_vectors);

void multiply_in_vectors(const PairProduct& product, Prefetch& prefetch, bool has_instruction) {
  HWY_DYNAMIC_DISPATCH(multiply_in_vectors)(product, &prefetch, has_instruction);
}

}  // namespace lockstep::simd
#endif
