#include "lib/ops/gemm/product.h"

#include <ATen/ATen.h>

#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/gemm/matrices.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

/// If a contiguous copy is needed, it is assigned to `matrix`, which keeps it alive.
simd::Operand operand_of(at::Tensor& matrix) {
  if (matrix.stride(0) != 1 && matrix.stride(1) != 1) matrix = matrix.contiguous();
  return {matrix.const_data_ptr<float>(), static_cast<size_t>(matrix.stride(0)), static_cast<size_t>(matrix.stride(1))};
}

constexpr int64_t kRowUnit = 6;
constexpr int64_t kColumnUnit = 32;

/// The number of parts into which the threads divide each dimension of a product.
struct Division {
  int64_t rows = 1;
  int64_t depth = 1;
  int64_t columns = 1;
};

/// Returns the division in which the busiest thread has the least to do. Each thread packs its part of b and reads its
/// part of a, so parts should be square, and parts of the depth need sums of their own.
Division divide(int64_t rows, int64_t depth, int64_t columns, bool may_divide_depth) {
  constexpr int64_t kProductsWorthAThread = 1 << 19;
  constexpr int64_t kLeastDepth = 64;
  const int64_t threads = threads_for(rows * depth * columns, kProductsWorthAThread);
  Division best;
  int64_t least_cost = INT64_MAX;
  const int64_t most_in_depth = may_divide_depth ? std::clamp<int64_t>(depth / kLeastDepth, 1, threads) : 1;
  for (int64_t in_depth = 1; in_depth <= most_in_depth; ++in_depth) {
    for (int64_t across = 1; across <= std::min(threads / in_depth, divide_up(columns, kColumnUnit)); ++across) {
      const int64_t down = std::min(threads / in_depth / across, divide_up(rows, kRowUnit));
      const int64_t m = std::min(rows, round_up(divide_up(rows, down), kRowUnit));
      const int64_t n = std::min(columns, round_up(divide_up(columns, across), kColumnUnit));
      const int64_t k = divide_up(depth, in_depth);
      // In products: packing a value takes about as long as 24 of them, reading one as 12, and summing one as 64.
      const int64_t cost = k * (m * n + 24 * n + 12 * m) + (in_depth > 1 ? 64 * m * n : 0);
      if (cost < least_cost) best = {down, in_depth, across};
      least_cost = std::min(cost, least_cost);
    }
  }
  return best;
}

void spread_over_threads(const simd::Gemm& whole, bool may_divide_depth) {
  const auto [all_rows, all_depth, all_columns] =
      std::array{int64_t(whole.rows), int64_t(whole.depth), int64_t(whole.columns)};
  const Division division = divide(all_rows, all_depth, all_columns, may_divide_depth);
  const int64_t threads = division.rows * division.depth * division.columns;
  if (threads == 1) return simd::gemm(whole);
  const EvenBlocks rows(all_rows, kRowUnit, all_rows + kRowUnit, division.rows);
  const EvenBlocks depth(all_depth, 1, all_depth, division.depth);
  const EvenBlocks columns(all_columns, kColumnUnit, all_columns + kColumnUnit, division.columns);
  // The first part of the depth goes straight to c.
  const at::Tensor later_parts = at::empty({division.depth - 1, all_rows, all_columns}, at::kFloat);
  for_each_in_parallel(threads, threads, [&](int64_t thread) {
    const int64_t j = thread % division.columns;
    const int64_t i = thread / division.columns % division.rows;
    const int64_t k = thread / division.columns / division.rows;
    float* const c = k == 0 ? whole.c : floats(later_parts, (k - 1) * all_rows * all_columns);
    const size_t c_stride = k == 0 ? whole.c_stride : whole.columns;
    simd::gemm({size_t(rows.length(i)), size_t(depth.length(k)), size_t(columns.length(j)),
                whole.a.from(rows.first(i), depth.first(k)), whole.b.from(depth.first(k), columns.first(j)),
                c + rows.first(i) * c_stride + columns.first(j), c_stride, k == 0 && whole.adds_to_c});
  });
  if (division.depth == 1) return;
  for_each_in_parallel(all_rows, threads, [&](int64_t row) {
    for (int64_t k = 1; k < division.depth; ++k) {
      simd::add_to(whole.c + row * whole.c_stride, floats(later_parts, ((k - 1) * all_rows + row) * all_columns),
                   whole.columns);
    }
  });
}

void multiply_on_threads(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds,
                         bool may_divide_depth) {
  TORCH_CHECK(a.size(1) == b.size(0) && c.size(0) == a.size(0) && c.size(1) == b.size(1) &&
                  (c.stride(1) == 1 || c.size(1) == 1),
              "cannot multiply ", a.sizes(), " and ", b.sizes(), " into ", c.sizes());
  if (a.numel() == 0 || b.numel() == 0) {
    if (!adds) c.zero_();
    return;
  }
  at::Tensor left = a;
  at::Tensor right = b;
  const auto [rows, depth, columns] = std::array<size_t, 3>{size_t(a.size(0)), size_t(a.size(1)), size_t(b.size(1))};
  const simd::Gemm plain{rows, depth, columns, operand_of(left), operand_of(right), floats(c), size_t(c.stride(0)),
                         adds};
  // With few rows and many weights, transposing the rows and the result costs less than transposing the weights.
  if (adds || plain.b.column_stride == 1 || rows % 16 != 0 || rows * (depth + columns) * 2 > depth * columns)
    return spread_over_threads(plain, may_divide_depth);
  const at::Tensor turned = at::empty({c.size(1), c.size(0)}, at::kFloat);
  spread_over_threads({columns, depth, rows, transposed(plain.b), transposed(plain.a), floats(turned), rows, false},
                      may_divide_depth);
  simd::transpose(floats(turned), rows, columns, rows, plain.c, plain.c_stride);
}

}  // namespace

void multiply(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds) {
  multiply_on_threads(a, b, c, adds, /*may_divide_depth=*/false);
}

void sum_outer_products(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds) {
  multiply_on_threads(a.t(), b, c, adds, /*may_divide_depth=*/true);
}

at::Tensor sum_of_outer_products(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor c = at::empty({a.size(1), b.size(1)}, at::kFloat);
  sum_outer_products(a, b, c);
  return c;
}

at::Tensor product(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor c = at::empty({a.size(0), b.size(1)}, at::kFloat);
  multiply(a, b, c);
  return c;
}

}  // namespace lockstep::ops
