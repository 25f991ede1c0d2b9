#include "lib/ops/gemm/product.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include "lib/core/bytes.h"
#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

/// If a contiguous copy is needed, it is assigned to `matrix`, which keeps it alive.
simd::Operand operand_of(at::Tensor& matrix) {
  if (matrix.stride(0) != 1 && matrix.stride(1) != 1) matrix = matrix.contiguous();
  return {matrix.const_data_ptr<float>(), static_cast<size_t>(matrix.stride(0)), static_cast<size_t>(matrix.stride(1))};
}

/// Divides c among the threads along its longer side.
void spread_over_threads(const simd::Gemm& whole) {
  constexpr size_t kWorthAThread = 1 << 20;
  const bool by_rows = whole.rows >= whole.columns;
  const int64_t unit = by_rows ? 12 : 64;
  const auto count = static_cast<int64_t>(by_rows ? whole.rows : whole.columns);
  const auto grain =
      static_cast<int64_t>(kWorthAThread / (unit * whole.depth * (by_rows ? whole.columns : whole.rows)) + 1);
  at::parallel_for(0, divide_up(count, unit), grain, [&](int64_t begin, int64_t end) {
    simd::Gemm part = whole;
    (by_rows ? part.rows : part.columns) = std::min(end * unit, count) - begin * unit;
    const size_t row = by_rows ? begin * unit : 0;
    const size_t column = by_rows ? 0 : begin * unit;
    part.a = whole.a.from(row, 0);
    part.b = whole.b.from(0, column);
    part.c += row * whole.c_stride + column;
    simd::gemm(part);
  });
}

}  // namespace

void multiply(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c, bool adds) {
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
    return spread_over_threads(plain);
  const at::Tensor turned = at::empty({c.size(1), c.size(0)}, at::kFloat);
  const auto turn = [](const simd::Operand& m) { return simd::Operand{m.values, m.column_stride, m.row_stride}; };
  spread_over_threads({columns, depth, rows, turn(plain.b), turn(plain.a), floats(turned), rows, false});
  simd::transpose(floats(turned), rows, columns, rows, plain.c, plain.c_stride);
}

at::Tensor product(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor c = at::empty({a.size(0), b.size(1)}, at::kFloat);
  multiply(a, b, c);
  return c;
}

}  // namespace lockstep::ops
