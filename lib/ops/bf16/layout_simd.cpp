#include "lib/ops/bf16/layout_simd.h"

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/bf16/layout_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/bf16/numbers-inl.h"
#include "lib/ops/gemm/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

template <class From, class To>
HWY_INLINE void convert_all(const From* from, int64_t count, To* to) {
  for_each_lanes(count, [=](auto lanes, size_t i) HWY_ATTR { store(load(lanes, from + i), lanes, to + i); });
}

void narrow(const float* from, int64_t count, Bf16* to) { convert_all(from, count, to); }
void widen(const Bf16* from, int64_t count, float* to) { convert_all(from, count, to); }

template <class T>
void gather_rows_of(const ListedRows from, Bf16* to, int64_t stride, int64_t padded_columns) {
  const size_t padding = padded_columns - from.columns;
  for (int64_t row = 0; row < from.count; ++row, to += stride) {
    const auto* const values = static_cast<const T*>(from.rows[row]);
    size_t copied = 0;
    if constexpr (std::is_same_v<T, Bf16>) {
      for (; copied + 2 * kWideLanes <= static_cast<size_t>(from.columns); copied += 2 * kWideLanes)
        store_lanes(load_lanes(WordTag(), AllLanes(), values + copied), WordTag(), AllLanes(), to + copied);
    }
    for_each_lanes(from.columns - copied, [=](auto lanes, size_t i) HWY_ATTR {
      store_lanes(load_halves(lanes, values + copied + i), HalfTag(), lanes, to + copied + i);
    });
    for_each_lanes(padding, [=](auto lanes, size_t i) HWY_ATTR {
      store_lanes(hn::Zero(HalfTag()), HalfTag(), lanes, to + from.columns + i);
    });
  }
}

void gather_rows(const ListedRows& from, Bf16* to, int64_t stride, int64_t padded_columns) {
  (from.are_bf16 ? gather_rows_of<Bf16> : gather_rows_of<float>)(from, to, stride, padded_columns);
}

template <class T, class Lanes>
HWY_INLINE Words load_pairs(Lanes lanes, const void* first, const void* second, size_t column) {
  const auto widened = [=](const void* row) HWY_ATTR {
    return hn::PromoteTo(WordTag(), load_halves(lanes, static_cast<const T*>(row) + column));
  };
  return hn::Or(widened(first), hn::ShiftLeft<16>(widened(second)));
}

template <class T>
void pair_rows_of(const ListedRows from, int64_t gap, Pair* to, int64_t stride, int64_t group_stride) {
  for (int64_t row = 0; row < from.count; ++row, to += stride) {
    const void* const first = from.rows[row];
    const void* const second = from.rows[row + gap];
    for_each_lanes(from.columns, [=](auto lanes, size_t i) HWY_ATTR {
      store_lanes(load_pairs<T>(lanes, first, second, i), WordTag(), lanes, to + i / 16 * group_stride + i % 16);
    });
  }
}

void pair_rows(const ListedRows& from, int64_t gap, Pair* to, int64_t stride, int64_t group_stride) {
  (from.are_bf16 ? pair_rows_of<Bf16> : pair_rows_of<float>)(from, gap, to, stride, group_stride);
}

template <class T>
void pair_and_transpose_rows_of(const ListedRows from, int64_t gap, Pair* to, int64_t stride) {
  const size_t padded_columns = (from.columns + 15) / 16 * 16;
  for (int64_t row = 0; row < from.count; row += kWideLanes) {
    void* const* const rows = from.rows + row;
    const auto transpose_lanes = [=](auto lanes, size_t column) HWY_ATTR {
      const auto load_row = [=](size_t i) HWY_ATTR {
        return hn::BitCast(Wide(), load_pairs<T>(lanes, rows[i], rows[i + gap], column));
      };
      transpose_square(load_row, reinterpret_cast<float*>(to + column * stride + row), stride);
    };
    for_each_lanes(from.columns, transpose_lanes);
    for (size_t column = (from.columns + kWideLanes - 1) / kWideLanes * kWideLanes; column < padded_columns; ++column)
      store_lanes(hn::Zero(WordTag()), WordTag(), AllLanes(), to + column * stride + row);
  }
}

void pair_and_transpose_rows(const ListedRows& from, int64_t gap, Pair* to, int64_t stride) {
  (from.are_bf16 ? pair_and_transpose_rows_of<Bf16> : pair_and_transpose_rows_of<float>)(from, gap, to, stride);
}

template <class T>
void scatter_rows_of(const float* sums, int64_t stride, const Finish finish, const ListedRows to,
                     int64_t first_column) {
  for (int64_t row = 0; row < to.count; ++row, sums += stride) {
    if (to.rows[row] == nullptr) continue;
    T* const out = static_cast<T*>(to.rows[row]) + first_column;
    if (finish.shifts == nullptr && finish.slope == 1) {
      convert_all(sums, to.columns, out);
      continue;
    }
    const float* const shift =
        finish.shifts != nullptr ? static_cast<const float*>(finish.shifts[row]) + first_column : nullptr;
    for_each_lanes(to.columns, [=](auto lanes, size_t i) HWY_ATTR {
      Floats value = load(lanes, sums + i);
      if (shift != nullptr) value = hn::Add(value, load(lanes, shift + i));
      store(sloped(value, value, finish.slope), lanes, out + i);
    });
  }
}

void scatter_rows(const float* sums, int64_t stride, const Finish& finish, const ListedRows& to, int64_t first_column) {
  (to.are_bf16 ? scatter_rows_of<Bf16> : scatter_rows_of<float>)(sums, stride, finish, to, first_column);
}

void sum_matrices(const Addends& addends, int64_t rows, int64_t columns, float* to, int64_t stride) {
  const Addends from = addends;
  const int64_t rows_ahead = 1 + 1024 / columns;  // The results are not in the cache.
  for (int64_t row = 0; row < rows; ++row, to += stride) {
    const float* const values = from.values + row * from.row_stride;
    for_each_lanes(columns, [=](auto lanes, size_t i) HWY_ATTR {
      __builtin_prefetch(to + rows_ahead * stride + i);
      Floats sum = load(lanes, values + i);
      for (int64_t matrix = 1; matrix < from.matrices; ++matrix)
        sum = hn::Add(sum, load(lanes, values + matrix * from.matrix_stride + i));
      store(sum, lanes, to + i);
    });
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(narrow);
HWY_EXPORT(widen);
HWY_EXPORT(gather_rows);
HWY_EXPORT(pair_rows);
HWY_EXPORT(pair_and_transpose_rows);
HWY_EXPORT(scatter_rows);
HWY_EXPORT(sum_matrices);

void convert(const float* from, int64_t count, Bf16* to) { HWY_DYNAMIC_DISPATCH(narrow)(from, count, to); }
void convert(const Bf16* from, int64_t count, float* to) { HWY_DYNAMIC_DISPATCH(widen)(from, count, to); }

void gather_rows(const ListedRows& from, Bf16* to, int64_t stride, int64_t padded_columns) {
  HWY_DYNAMIC_DISPATCH(gather_rows)(from, to, stride, padded_columns);
}

void pair_rows(const ListedRows& from, int64_t gap, Pair* to, int64_t stride, int64_t group_stride) {
  HWY_DYNAMIC_DISPATCH(pair_rows)(from, gap, to, stride, group_stride);
}

void pair_and_transpose_rows(const ListedRows& from, int64_t gap, Pair* to, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(pair_and_transpose_rows)(from, gap, to, stride);
}

void scatter_rows(const float* sums, int64_t stride, const Finish& finish, const ListedRows& to, int64_t first_column) {
  HWY_DYNAMIC_DISPATCH(scatter_rows)(sums, stride, finish, to, first_column);
}

void sum_matrices(const Addends& from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(sum_matrices)(from, rows, columns, to, stride);
}

}  // namespace lockstep::simd
#endif
