// Computes a Product of matmul_simd.h in blocks that stay in registers. `Terms` supplies the arithmetic:
//   add(sums, left, right)     adds the products of two vectors of 32-bit words to a vector of sums.
//   finish(sums, row, column)  turns a vector of sums into floats.
// Included once for each instruction set, hence the toggling guard.
#if defined(LOCKSTEP_REGISTER_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_REGISTER_BLOCKS_INL_H
#undef LOCKSTEP_REGISTER_BLOCKS_INL_H
#else
#define LOCKSTEP_REGISTER_BLOCKS_INL_H
#endif

#include "lib/core/vectors-inl.h"
#include "lib/ops/gemm/matmul_simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

template <size_t kRows, size_t kVectors, class Terms>
HWY_NOINLINE HWY_FLATTEN void multiply_block(const Product& p, const Terms terms, size_t row, size_t column) {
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
        unrolled<kVectors>([&](auto j) HWY_ATTR { sums[i][j] = terms.add(sums[i][j], left, right[j]); });
      });
    }
  }
  const bool adds = p.adds_to_c;
  const size_t c_stride = p.c_stride;
  unrolled<kRows>([&](auto i) HWY_ATTR {
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      float* const out = c + i * c_stride + j * kWideLanes;
      const auto sum = terms.finish(sums[i][j], row + i, column + j * kWideLanes);
      hn::StoreU(adds ? hn::Add(sum, hn::LoadU(tag, out)) : sum, tag, out);
    });
  });
}

/// Covers strips of kVectors vectors from `column` on while they fit, and advances `column`. Calls body(number of rows
/// as a constant, first row) for each block of at most kRows rows.
template <size_t kRows, size_t kVectors, class Body>
HWY_INLINE void for_each_block(size_t rows, size_t columns, size_t& column, const Body& body) {
  for (; column + kVectors * kWideLanes <= columns; column += kVectors * kWideLanes) {
    size_t row = 0;
    for (; rows - row >= 2 * kRows; row += kRows) body(std::integral_constant<size_t, kRows>(), row);
    // Split the remaining rows evenly, because a block with few rows keeps too few accumulators in flight.
    while (row < rows) {
      const size_t left = rows - row;
      const size_t count = left > kRows ? (left + 1) / 2 : left;
      unrolled<kRows>([&](auto i) HWY_ATTR {
        if (i + 1 == count) body(std::integral_constant<size_t, i + 1>(), row);
      });
      row += count;
    }
  }
}

template <size_t kRows, size_t kVectors, class Terms>
void multiply_strips(const Product& p, const Terms& terms, size_t& column) {
  for_each_block<kRows, kVectors>(p.rows, p.columns, column, [&](auto rows, size_t row) HWY_ATTR {
    multiply_block<rows, kVectors>(p, terms, row, column);
  });
}

template <class Terms>
void multiply_in_blocks(const Product& product, const Terms& terms) {
  size_t column = 0;
  if constexpr (kWideLanes == 16) {  // 32 registers
    multiply_strips<6, 4>(product, terms, column);
    multiply_strips<8, 3>(product, terms, column);
    multiply_strips<8, 2>(product, terms, column);
    multiply_strips<10, 1>(product, terms, column);
  } else {
    multiply_strips<6, 2>(product, terms, column);
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
