#include "lib/ops/bf16/tile_matrices.h"

#include <ATen/ATen.h>

#include "lib/core/bytes.h"
#include "lib/ops/bf16/packing.h"
#include "lib/ops/support/kept_weights.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops::bf16 {
namespace {

using simd::Bf16;
using simd::kGroup;
using simd::kStepTerms;
using simd::Pair;

constexpr int64_t kLongestStrip = 32;

/// Lists `count` rows from `first` on. Those beyond the matrix are zeros.
simd::ListedRows list_rows(const Matrix& matrix, int64_t first, int64_t count, std::vector<void*>& list) {
  thread_local std::vector<float> zeros;
  if (std::ssize(zeros) < matrix.columns) zeros.resize(matrix.columns);
  list.resize(count);
  const int64_t present = std::clamp<int64_t>(matrix.rows - first, 0, count);
  const Matrix own = matrix;  // The list could alias a reference.
  for (int64_t i = 0; i < present; ++i) list[i] = own.row(first + i);
  std::fill(list.begin() + present, list.end(), zeros.data());
  return {list.data(), count, matrix.columns, matrix.is_bf16};
}

/// Lists `count` rows, and behind them the rows that are `gap` later. The list is valid until the next call.
simd::ListedRows list_halves(const Matrix& matrix, int64_t count, int64_t gap) {
  thread_local std::vector<void*> list;
  simd::ListedRows rows = list_rows(matrix, 0, gap + count, list);
  rows.count = count;
  return rows;
}

/// Returns 0, 16, 32 and so on, at least `count` of them.
const int64_t* adjacent_groups(int64_t count) {
  thread_local std::vector<int64_t> values;
  while (std::ssize(values) < count) values.push_back(std::ssize(values) * kGroup);
  return values.data();
}

}  // namespace

Matrix::Matrix(const at::Tensor& values, int64_t first_row, int64_t rows)
    : Matrix(values.const_data_ptr(), values.scalar_type() == at::kBFloat16, rows, values.size(1)) {
  data = static_cast<char*>(row(first_row));
}

PackedMatrix::PackedMatrix(const at::Tensor& weight)
    : columns_(round_up(weight.size(0), kGroup)), steps_(simd::steps_through(weight.size(1))) {
  const bool fits = weight.stride(0) == 1 || weight.stride(1) == 1;
  const at::Tensor matrix = fits ? weight : weight.contiguous();
  const Tap tap{0, {}, matrix.data_ptr<float>(), matrix.stride(1), matrix.stride(0)};
  const Correlation problem{
      {{.channels = weight.size(1)}}, {{{.channels = weight.size(0)}, {tap}}}, fits && is_parameter(weight)};
  Chunks chunks{.of_taps = {0}};
  for (const simd::Step& step : steps_) {
    chunks.offsets.push_back(step.a_offset);
    chunks.lengths.push_back(2 * int64_t{step.pairs});
  }
  const Packing packing(problem, problem.outputs[0], chunks);
  pairs_ = packing.all_groups();
  groups_.assign(packing.group_offsets(), packing.group_offsets() + packing.groups());
}

void PackedMatrix::multiply_strip(const Matrix& input, int64_t row, int64_t rows, float* sums, bool adds) const {
  thread_local ThreadScratch scratch;
  thread_local std::vector<void*> list;
  const int64_t terms = std::ssize(steps_) * kStepTerms;
  const int64_t padded_rows = simd::padded_rows(rows);
  const auto* values = static_cast<const Bf16*>(input.row(row));
  if (!input.is_bf16 || input.columns != terms || rows != padded_rows) {
    Bf16* const copy = scratch.room_for<Bf16>(kLongestStrip * terms);
    simd::gather_rows(list_rows(input, row, padded_rows, list), copy, terms, terms);
    values = copy;
  }
  simd::Prefetch nothing;
  simd::multiply({padded_rows, columns_, steps_, values, terms, static_cast<const Pair*>(pairs_.const_data_ptr()),
                  kGroup, groups_.data(), sums, columns_, adds},
                 nothing);
}

void PackedMatrix::apply(const Matrix& input, const Matrix& output, const float* bias, float slope) const {
  thread_local ThreadScratch scratch;
  thread_local std::vector<void*> list;
  auto* const sums = scratch.room_for<float>(kLongestStrip * columns_);
  std::array<void*, kLongestStrip> biases{};
  biases.fill(const_cast<float*>(bias));
  const bool needs_no_finish = !output.is_bf16 && output.columns == columns_ && bias == nullptr && slope == 1;
  const int64_t strip = simd::strip_rows();
  for (int64_t row = 0; row < input.rows; row += strip) {
    const int64_t rows = std::min(strip, input.rows - row);
    if (needs_no_finish && simd::padded_rows(rows) == rows) {
      multiply_strip(input, row, rows, static_cast<float*>(output.row(row)), /*adds=*/false);
      continue;
    }
    multiply_strip(input, row, rows, sums, /*adds=*/false);
    simd::scatter_rows(sums, columns_, {bias != nullptr ? biases.data() : nullptr, slope},
                       list_rows(output, row, rows, list), 0);
  }
}

void PackedMatrix::add_to(const Matrix& input, float* sums) const {
  thread_local ThreadScratch scratch;
  const int64_t strip = simd::strip_rows();
  for (int64_t row = 0; row < input.rows; row += strip, sums += strip * columns_) {
    const int64_t rows = std::min(strip, input.rows - row);
    if (simd::padded_rows(rows) == rows) {
      multiply_strip(input, row, rows, sums, /*adds=*/true);
      continue;
    }
    auto* const padded = scratch.room_for<float>(kLongestStrip * columns_);
    std::fill(std::copy_n(sums, rows * columns_, padded), padded + kLongestStrip * columns_, 0.0F);
    multiply_strip(input, row, rows, padded, /*adds=*/true);
    std::copy_n(padded, rows * columns_, sums);
  }
}

void TransposedMatrix::assign(const Matrix& left) {
  pairs_ = simd::padded_rows(divide_up(left.rows, 2));
  rows_ = simd::padded_rows(left.columns);
  const int64_t turned_pairs = round_up(pairs_, kGroup);
  stride_ = (turned_pairs / kGroup | 1) * kGroup;
  auto* const turned = scratch_.room_for<Pair>(round_up(left.columns, kGroup) * stride_);
  simd::pair_and_transpose_rows(list_halves(left, turned_pairs, pairs_), pairs_, turned, stride_);
  turned_ = turned;
}

void TransposedMatrix::add_product(const Matrix& right, float* sums) const {
  thread_local ThreadScratch scratch;
  const int64_t right_stride = (right.columns / kGroup | 1) * kGroup;
  auto* const paired = scratch.room_for<Pair>(pairs_ * right_stride);
  simd::pair_rows(list_halves(right, pairs_, pairs_), pairs_, paired, right_stride, kGroup);
  simd::Prefetch nothing;
  simd::multiply({rows_, right.columns, simd::steps_through(2 * pairs_), &turned_->first, 2 * stride_, paired,
                  right_stride, adjacent_groups(right.columns / kGroup), sums, right.columns, /*adds_to_c=*/true},
                 nothing);
}

void add_transposed_product(const Matrix& left, const Matrix& right, float* sums) {
  thread_local TransposedMatrix turned;
  turned.assign(left);
  turned.add_product(right, sums);
}

}  // namespace lockstep::ops::bf16
