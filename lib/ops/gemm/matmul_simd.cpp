#include "lib/ops/gemm/matmul_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/gemm/matmul_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/core/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

/// A block of c that stays in registers.
template <size_t kRows, size_t kVectors>
HWY_NOINLINE void multiply_block(const Product& p, size_t row, size_t column) {
  const Wide tag;
  const float* b = p.b + column;
  float* const c = p.c + row * p.c_stride + column;
  const size_t a_row_stride = p.a_row_stride;
  std::array<std::array<hn::Vec<Wide>, kVectors>, kRows> sums;
  unrolled<kRows>([&](auto i) HWY_ATTR { unrolled<kVectors>([&](auto j) HWY_ATTR { sums[i][j] = hn::Zero(tag); }); });
  for (size_t run = 0; run < p.runs; ++run) {
    const float* a = p.a + row * p.a_row_stride + run * p.a_run_stride;
    for (size_t k = 0; k < p.depth; ++k, a += p.a_depth_stride, b += p.b_stride) {
      std::array<hn::Vec<Wide>, kVectors> right;
      unrolled<kVectors>([&](auto j) HWY_ATTR { right[j] = hn::LoadU(tag, b + j * kWideLanes); });
      unrolled<kRows>([&](auto i) HWY_ATTR {
        const auto left = hn::Set(tag, a[i * a_row_stride]);
        unrolled<kVectors>([&](auto j) HWY_ATTR { sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]); });
      });
    }
  }
  const bool adds = p.adds_to_c;
  const size_t c_stride = p.c_stride;
  unrolled<kRows>([&](auto i) HWY_ATTR {
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      float* const out = c + i * c_stride + j * kWideLanes;
      hn::StoreU(adds ? hn::Add(sums[i][j], hn::LoadU(tag, out)) : sums[i][j], tag, out);
    });
  });
}

/// Multiplies strips of kVectors vectors from `column` on while they fit, and advances `column`.
template <size_t kRows, size_t kVectors>
void multiply_strips(const Product& p, size_t& column) {
  for (; column + kVectors * kWideLanes <= p.columns; column += kVectors * kWideLanes) {
    size_t row = 0;
    for (; p.rows - row >= 2 * kRows; row += kRows) multiply_block<kRows, kVectors>(p, row, column);
    // Split the remaining rows evenly, because a block with few rows keeps too few accumulators in flight.
    while (row < p.rows) {
      const size_t left = p.rows - row;
      const size_t rows = left > kRows ? (left + 1) / 2 : left;
      unrolled<kRows>([&](auto i) HWY_ATTR {
        if (i + 1 == rows) multiply_block<i + 1, kVectors>(p, row, column);
      });
      row += rows;
    }
  }
}

void multiply(const Product& product) {
  size_t column = 0;
  if constexpr (kWideLanes == 16) {  // 32 registers
    multiply_strips<6, 4>(product, column);
    multiply_strips<8, 3>(product, column);
    multiply_strips<8, 2>(product, column);
    multiply_strips<10, 1>(product, column);
  } else {
    multiply_strips<6, 2>(product, column);
  }
}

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
