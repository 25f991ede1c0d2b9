#include "lib/ops/conv/winograd_products.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/device/bf16_unit.h"
#include "lib/ops/int16/int16_simd.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops::winograd {
namespace {

using simd::kWinogradPoints;

/// The filters of one input channel and one layer form a row.
class FilterRows {
 public:
  explicit FilterRows(const Filters& filters)
      : inputs(filters.values.size(0)),
        outputs(filters.values.size(2)),
        count(filters.values.size(1) / kTaps * inputs),
        input_stride(filters.values.stride(0)),
        threads(threads_for(count * outputs, kFiltersWorthAThread)),
        tap_stride_(filters.are_mirrored ? -outputs : outputs),
        first_tap_(filters.values.data_ptr<float>() + (filters.are_mirrored ? input_stride - outputs : 0)) {}

  /// Describes the transform of `row` to `points`.
  simd::FilterRun run(int64_t row, float* points, size_t plane) const {
    return {first_tap_ + row % inputs * input_stride + row / inputs * kTaps * tap_stride_, tap_stride_,
            static_cast<size_t>(outputs), points, plane};
  }

  int64_t inputs;
  int64_t outputs;
  int64_t count;
  int64_t input_stride;
  int64_t threads;

 private:
  static constexpr int64_t kFiltersWorthAThread = 512;

  int64_t tap_stride_;
  float* first_tap_;
};

class FloatProducts : public Products {
 public:
  Planes transform(const Filters& filters) const override {
    const FilterRows rows(filters);
    Planes planes(rows.count, rows.outputs);
    for_each_in_parallel(rows.count, rows.threads, [&](int64_t row) {
      simd::transform_filters(rows.run(row, planes.at(0, row), planes.stride()));
    });
    return planes;
  }

  void convolve(const Rows& rows, const Part& part, const Planes& from, const Planes& filters,
                const Planes& to) const override {
    simd::multiply({rows.inner(), rows.layers * from.columns(), part.columns, from.at(part.point), from.columns(), 1,
                    filters.at(part.point) + part.first_column, filters.columns(),
                    to.at(part.point, rows.gap()) + part.first_column, to.columns(), /*adds_to_c=*/false});
  }

  void correlate(const Rows& rows, const Part& part, const Planes& left, const Planes& right, const Planes& sums,
                 bool adds) const override {
    simd::multiply({rows.layers * left.columns(), rows.inner(), part.columns, left.at(part.point), 1, left.columns(),
                    right.at(part.point, rows.gap()) + part.first_column, right.columns(),
                    sums.at(part.point) + part.first_column, sums.columns(), adds});
  }
};

/// Each tile has a scale of its own, so the result for one image does not depend on the other images.
class Int16Products : public Products {
 public:
  /// The first row of each plane holds the scales of the columns, and the other rows hold words. The filters are
  /// transformed twice, first for their scales, because storing them as floats would take longer.
  Planes transform(const Filters& filters) const override {
    const FilterRows rows(filters);
    Planes planes(1 + rows.count / 2, rows.outputs);
    const at::Tensor factors = choose_scales(rows, planes);
    const int64_t half = rows.inputs / 2;
    for_each_in_parallel(rows.count / 2, rows.threads, [&](int64_t pair) {
      simd::transform_filters_to_words(
          rows.run(pair / half * rows.inputs + pair % half, planes.at(0, 1 + pair), planes.stride()),
          half * rows.input_stride, factors.const_data_ptr<float>());
    });
    return planes;
  }

  void convolve(const Rows& rows, const Part& part, const Planes& from, const Planes& filters,
                const Planes& to) const override {
    const size_t half = from.columns() / 2;
    const auto [words, squares, scales, factors] = room_for({rows.all() * half, rows.all(), rows.all(), rows.all()});
    const simd::FloatMatrix tiles{from.at(part.point), rows.all(), from.columns(), from.columns()};
    simd::sum_row_squares(tiles, squares);
    if (rows.layers > 1) share_among_slices(rows, squares);
    simd::choose_scales(squares, rows.all(), scales, factors);
    simd::round_rows(tiles, factors, words);
    simd::multiply_words(
        {rows.inner(), rows.layers * half, part.columns, words, half, 1, filters.at(part.point, 1) + part.first_column,
         filters.columns(), to.at(part.point, rows.gap()) + part.first_column, to.columns(), /*adds_to_c=*/false},
        scales + rows.gap(), filters.at(part.point) + part.first_column, has_instruction());
  }

  // A row is paired with the one half a matrix later, not with its neighbour, so that the same words serve all layers.
  void correlate(const Rows& rows, const Part& part, const Planes& left, const Planes& right, const Planes& sums,
                 bool adds) const override {
    const size_t pairs = (rows.inner() + 1) / 2;
    const size_t left_pairs = pairs + 2 * rows.gap();
    const size_t width = left.columns();
    const auto [left_words, right_words, left_scales, right_scales] =
        room_for({left_pairs * width, pairs * part.columns, rows.layers * width, part.columns});
    simd::round_columns(
        {right.at(part.point, rows.gap()) + part.first_column, rows.inner(), part.columns, right.columns()}, pairs,
        pairs, right_words, right_scales);
    simd::round_columns({left.at(part.point), rows.all(), width, width}, pairs, left_pairs, left_words, left_scales);
    for (size_t layer = 1; layer < rows.layers; ++layer) std::copy_n(left_scales, width, left_scales + layer * width);
    simd::multiply_words({rows.layers * width, pairs, part.columns, left_words, 1, width, right_words, part.columns,
                          sums.at(part.point) + part.first_column, sums.columns(), adds},
                         left_scales, right_scales, has_instruction());
  }

 private:
  /// Every processor with AVX512-BF16 has AVX512-VNNI too.
  static bool has_instruction() { return bf16_unit() == Bf16Unit::avx512; }

  /// Returns four arrays of these lengths, which are valid until the next call on this thread.
  static std::array<float*, 4> room_for(const std::array<size_t, 4>& lengths) {
    thread_local ThreadScratch scratch;
    std::array<int64_t, 5> starts{};
    for (size_t i = 0; i < lengths.size(); ++i)
      starts[i + 1] = starts[i] + round_up(static_cast<int64_t>(lengths[i]), kChannelMultiple);
    auto* const room = scratch.room_for<float>(starts.back());
    return {room, room + starts[1], room + starts[2], room + starts[3]};
  }

  /// One sum runs over three slices, so they need one scale. Gives each slice of a tile the largest sum of three.
  static void share_among_slices(const Rows& rows, float* squares) {
    for (size_t tile = 0; tile < rows.tiles; ++tile, squares += rows.each()) {
      float largest = 0;
      float total = 0;
      for (size_t z = 0; z < rows.depth; ++z) {
        largest = std::max(largest, squares[z] + squares[z + 1] + squares[z + 2]);
        total += squares[z + 1];
      }
      std::fill_n(squares + 1, rows.depth, std::isnan(total) ? total : largest);
    }
  }

  /// Writes the scales to the first row of each plane, and returns their inverses, [36, outputs].
  static at::Tensor choose_scales(const FilterRows& rows, const Planes& planes) {
    const at::Tensor of_shares = at::empty({rows.threads, kWinogradPoints, rows.outputs}, at::kFloat);
    const int64_t each = of_shares.stride(0);
    auto* const squares = of_shares.data_ptr<float>();
    const int64_t shares = std::min(rows.threads, rows.count);
    for_each_share(rows.count, shares, [&](int64_t share, int64_t begin, int64_t end) {
      std::fill_n(squares + share * each, each, 0.0F);
      for (int64_t row = begin; row < end; ++row)
        simd::add_transformed_squares(rows.run(row, squares + share * each, rows.outputs));
    });
    constexpr int64_t kSumsWorthAThread = 1 << 14;
    for_each_in_parallel(kWinogradPoints, threads_for(shares * each, kSumsWorthAThread), [&](int64_t point) {
      float* const totals = squares + point * rows.outputs;
      for (int64_t share = 1; share < shares; ++share) simd::add_to(totals, totals + share * each, rows.outputs);
      simd::choose_scales(totals, rows.outputs, planes.at(point), totals);
    });
    return of_shares[0];
  }
};

}  // namespace

// The planes are an odd number of cache lines apart, or the points of one tile would all map to one cache set.
Planes::Planes(int64_t rows, int64_t columns)
    : Planes(at::empty({kWinogradPoints, (rows * columns / kChannelMultiple | 1) * kChannelMultiple}, at::kFloat),
             columns) {}

Planes::Planes(at::Tensor memory, int64_t columns)
    : memory_(std::move(memory)), columns_(columns), stride_(memory_.size(1)), values_(memory_.data_ptr<float>()) {}

const Products& float_products() {
  static const FloatProducts products;
  return products;
}

const Products& int16_products() {
  static const Int16Products products;
  return products;
}

}  // namespace lockstep::ops::winograd
