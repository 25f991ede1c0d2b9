#include "lib/ops/int16/int16_simd.h"

#include <limits>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/int16/int16_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/gemm/register_blocks-inl.h"
#include "lib/ops/int16/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

HWY_INLINE Floats scale_for(Floats squares) {
  constexpr float kLargestNorm = 32700;  // Leaves room for the rounding of `squares`.
  // Squares that underflowed would make the scale too small, and zeros would make its inverse infinite.
  constexpr float kLeastSquares = 4096 * std::numeric_limits<float>::min();
  return hn::Mul(hn::Sqrt(hn::Add(squares, hn::Set(Wide(), kLeastSquares))), hn::Set(Wide(), 1 / kLargestNorm));
}

HWY_INLINE Floats inverse_of(Floats scale) { return hn::Div(hn::Set(Wide(), 1), scale); }

void sum_row_squares(const FloatMatrix& matrix, float* squares) {
  const FloatMatrix m = matrix;
  for (size_t row = 0; row < m.rows; ++row) {
    Floats sums = hn::Zero(Wide());
    for (size_t j = 0; j < m.columns; j += kWideLanes) {
      const Floats values = load(AllLanes(), m.values + row * m.stride + j);
      sums = hn::MulAdd(values, values, sums);
    }
    squares[row] = hn::GetLane(hn::SumOfLanes(Wide(), sums));
  }
}

void choose_scales(const float* squares, size_t count, float* scales, float* factors) {
  for_each_lanes(count, [=](auto lanes, size_t i) HWY_ATTR {
    const Floats scale = scale_for(load(lanes, squares + i));
    store(scale, lanes, scales + i);
    store(inverse_of(scale), lanes, factors + i);
  });
}

void round_rows(const FloatMatrix& matrix, const float* factors, float* words) {
  const FloatMatrix m = matrix;
  const size_t half = m.columns / 2;
  for (size_t row = 0; row < m.rows; ++row, words += half) {
    const float* const values = m.values + row * m.stride;
    const Floats factor = hn::Set(Wide(), factors[row]);
    for_each_lanes(half, [=](auto lanes, size_t j) HWY_ATTR {
      store(round_to_words(load(lanes, values + j), load(lanes, values + half + j), factor), lanes, words + j);
    });
  }
}

/// Rounds strips of kVectors vectors from `column` on while they fit, and advances `column`.
template <size_t kVectors>
void round_strips(const FloatMatrix m, size_t gap, size_t pairs, float* words, float* scales, size_t& column) {
  for (; column + kVectors * kWideLanes <= m.columns; column += kVectors * kWideLanes) {
    const auto at = [m, column](size_t row, size_t j) HWY_ATTR {
      return row < m.rows ? load(AllLanes(), m.values + row * m.stride + column + j * kWideLanes) : hn::Zero(Wide());
    };
    // Two sums for each vector keep enough additions in flight.
    std::array<Floats, 2 * kVectors> sums;
    sums.fill(hn::Zero(Wide()));
    for (size_t row = 0; row < m.rows; row += 2) {
      unrolled<2 * kVectors>([&](auto i) HWY_ATTR {
        const Floats values = at(row + i / kVectors, i % kVectors);
        sums[i] = hn::MulAdd(values, values, sums[i]);
      });
    }
    std::array<Floats, kVectors> factors;
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      const Floats scale = scale_for(hn::Add(sums[j], sums[kVectors + j]));
      store(scale, AllLanes(), scales + column + j * kWideLanes);
      factors[j] = inverse_of(scale);
    });
    float* to = words + column;
    for (size_t row = 0; row < pairs; ++row, to += m.columns) {
      unrolled<kVectors>([&](auto j) HWY_ATTR {
        store(round_to_words(at(row, j), at(row + gap, j), factors[j]), AllLanes(), to + j * kWideLanes);
      });
    }
  }
}

void round_columns(const FloatMatrix& matrix, size_t gap, size_t pairs, float* words, float* scales) {
  size_t column = 0;
  round_strips<4>(matrix, gap, pairs, words, scales, column);
  round_strips<2>(matrix, gap, pairs, words, scales, column);
  round_strips<1>(matrix, gap, pairs, words, scales, column);
}

/// The vectors of sums hold the bits of 32-bit integers.
template <bool kHasInstruction>
struct WordTerms {
  using SumTag = hn::RebindToSigned<Wide>;

  static HWY_INLINE Floats add(Floats sums, Floats left, Floats right) {
#if HWY_TARGET == HWY_AVX3
    if constexpr (kHasInstruction) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
      return sums;
    }
#endif
    const hn::Repartition<int16_t, Wide> halves;
    auto odd = hn::Zero(SumTag());
    const auto even = hn::ReorderWidenMulAccumulate(SumTag(), hn::BitCast(halves, left), hn::BitCast(halves, right),
                                                    hn::Zero(SumTag()), odd);
    return hn::BitCast(Wide(), hn::Add(hn::BitCast(SumTag(), sums), hn::RearrangeToOddPlusEven(even, odd)));
  }

  HWY_INLINE Floats finish(Floats sums, size_t row, size_t column) const {
    const Floats scaled =
        hn::Mul(hn::ConvertTo(Wide(), hn::BitCast(SumTag(), sums)), load(AllLanes(), column_scales + column));
    return hn::Mul(scaled, hn::Set(Wide(), row_scales[row]));
  }

  const float* row_scales;
  const float* column_scales;
};

void multiply_words(const Product& words, const float* row_scales, const float* column_scales,
                    [[maybe_unused]] bool has_instruction) {
#if HWY_TARGET == HWY_AVX3
  if (has_instruction) return multiply_in_blocks(words, WordTerms<true>{row_scales, column_scales});
#endif
  const WordTerms<false> terms{row_scales, column_scales};
  size_t column = 0;
  multiply_strips<4, 2>(words, terms, column);
  multiply_strips<4, 1>(words, terms, column);
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(sum_row_squares);
HWY_EXPORT(choose_scales);
HWY_EXPORT(round_rows);
HWY_EXPORT(round_columns);
HWY_EXPORT(multiply_words);

void sum_row_squares(const FloatMatrix& matrix, float* squares) {
  HWY_DYNAMIC_DISPATCH(sum_row_squares)(matrix, squares);
}

void choose_scales(const float* squares, size_t count, float* scales, float* factors) {
  HWY_DYNAMIC_DISPATCH(choose_scales)(squares, count, scales, factors);
}

void round_rows(const FloatMatrix& matrix, const float* factors, float* words) {
  HWY_DYNAMIC_DISPATCH(round_rows)(matrix, factors, words);
}

void round_columns(const FloatMatrix& matrix, size_t gap, size_t pairs, float* words, float* scales) {
  HWY_DYNAMIC_DISPATCH(round_columns)(matrix, gap, pairs, words, scales);
}

void multiply_words(const Product& words, const float* row_scales, const float* column_scales, bool has_instruction) {
  HWY_DYNAMIC_DISPATCH(multiply_words)(words, row_scales, column_scales, has_instruction);
}

}  // namespace lockstep::simd
#endif
