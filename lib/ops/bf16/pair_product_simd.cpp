// A PairProduct in vector registers, with AVX512-BF16's dot product or with an emulation of it.

#include "lib/core/simd_targets.h"
#include "lib/ops/bf16/pair_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/bf16/pair_product_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/bf16/numbers-inl.h"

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
HWY_NOINLINE void multiply_block(const PairProduct& p, int64_t row, int64_t column, Prefetch* prefetch) {
  const auto sums_at = [&](size_t i, size_t j) { return p.c + (row + i) * p.c_stride + column + j * kWideLanes; };
  std::array<std::array<Floats, kVectors>, kRows> sums;
  std::array<const Pair*, kVectors> b;
  unrolled<kVectors>([&](auto j) HWY_ATTR {
    const int64_t first = column + j * kWideLanes;
    b[j] = p.b + p.b_groups[first / kGroup] + first % kGroup;
    unrolled<kRows>([&](auto i)
                        HWY_ATTR { sums[i][j] = p.adds_to_c ? load(AllLanes(), sums_at(i, j)) : hn::Zero(Wide()); });
  });
  const int64_t a_stride = p.a_stride;
  const int64_t b_stride = p.b_stride;
  for (int64_t step = 0, b_offset = 0; step < p.steps; ++step) {
    const Bf16* a = p.a + row * a_stride + p.a_steps[step];
    for (int64_t pair = 0; pair < kGroup; ++pair, a += 2, b_offset += b_stride) {
      std::array<Words, kVectors> right;
      unrolled<kVectors>([&](auto j) HWY_ATTR { right[j] = load_lanes(WordTag(), AllLanes(), b[j] + b_offset); });
      unrolled<kRows>([&](auto i) HWY_ATTR {
        uint32_t word = 0;
        std::memcpy(&word, a + i * a_stride, sizeof(word));
        const Words left = hn::Set(WordTag(), word);
        unrolled<kVectors>(
            [&](auto j) HWY_ATTR { sums[i][j] = add_pair_products<kHasInstruction>(sums[i][j], left, right[j]); });
      });
    }
    prefetch->advance();
  }
  unrolled<kRows>([&](auto i) HWY_ATTR {
    unrolled<kVectors>([&](auto j) HWY_ATTR { store(sums[i][j], AllLanes(), sums_at(i, j)); });
  });
}

/// Multiplies strips of kVectors vectors from `column` on while they fit, and advances `column`.
template <bool kHasInstruction, size_t kRows, size_t kVectors>
void multiply_strips(const PairProduct& p, int64_t& column, Prefetch* prefetch) {
  constexpr int64_t kColumns = kVectors * kWideLanes;
  for (; column + kColumns <= p.columns; column += kColumns) {
    for (int64_t row = 0; row < p.rows; row += kRows)
      multiply_block<kHasInstruction, kRows, kVectors>(p, row, column, prefetch);
  }
}

void multiply_in_vectors(const PairProduct& product, Prefetch* prefetch, [[maybe_unused]] bool has_instruction) {
  int64_t column = 0;
  if constexpr (kWideLanes == 16) {  // There are 32 registers.
    if (has_instruction) {
      multiply_strips<true, 4, 4>(product, column, prefetch);
      multiply_strips<true, 8, 2>(product, column, prefetch);
      multiply_strips<true, 16, 1>(product, column, prefetch);
    }
    multiply_strips<false, 4, 4>(product, column, prefetch);
    multiply_strips<false, 8, 1>(product, column, prefetch);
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
