#pragma once

// A PairProduct in AMX's eight tile registers. `Tiles` supplies the instructions, so that they can be emulated.

#include <utility>

#include "lib/ops/bf16/pair_product.h"

namespace lockstep::simd {

template <class Tiles>
class TileProduct {
 public:
  static void multiply(const PairProduct& product, Prefetch& prefetch) {
    int64_t row = 0;
    // With one group of columns, four groups of rows are needed to hide the latency of the additions.
    for (; product.columns == kGroup && row + 4 * kGroup <= product.rows; row += 4 * kGroup)
      multiply_block<4, 1>(product, row, 0, prefetch);
    for (; row + 2 * kGroup <= product.rows; row += 2 * kGroup) multiply_strip<2>(product, row, prefetch);
    if (row < product.rows) multiply_strip<1>(product, row, prefetch);
  }

 private:
  // Registers 0 to 3 hold the sums.
  static constexpr int kFirstOfA = 4;
  static constexpr int kFirstOfB = 6;

  template <int kCount, class Body>
  [[gnu::always_inline]] static void unrolled(const Body& body) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      (body(std::integral_constant<int, kIndex>()), ...);
    }(std::make_integer_sequence<int, kCount>());
  }

  template <int kRows>
  static void multiply_strip(const PairProduct& product, int64_t row, Prefetch& prefetch) {
    int64_t column = 0;
    for (; column + 2 * kGroup <= product.columns; column += 2 * kGroup)
      multiply_block<kRows, 2>(product, row, column, prefetch);
    if (column < product.columns) multiply_block<kRows, 1>(product, row, column, prefetch);
  }

  /// `kRows` and `kColumns` count groups. The product is copied, because each tile instruction counts as a write to
  /// memory, after which a reference would be read again.
  template <int kRows, int kColumns>
  [[gnu::flatten]] static void multiply_block(const PairProduct p, int64_t row, int64_t column, Prefetch& prefetch) {
    const auto sums_at = [&](int tile) {
      return p.c + (row + tile / kColumns * kGroup) * p.c_stride + column + tile % kColumns * kGroup;
    };
    const int64_t a_bytes = p.a_stride * int64_t{sizeof(Bf16)};
    const int64_t b_bytes = p.b_stride * int64_t{sizeof(Pair)};
    const int64_t c_bytes = p.c_stride * int64_t{sizeof(float)};
    unrolled<kRows * kColumns>([&](auto tile) {
      if (p.adds_to_c) {
        Tiles::template load<tile>(sums_at(tile), c_bytes);
      } else {
        Tiles::template zero<tile>();
      }
    });
    std::array<const Pair*, kColumns> b{};
    unrolled<kColumns>([&](auto j) { b[j] = p.b + p.b_groups[column / kGroup + j]; });
    for (const Step step : p.steps) {
      const Bf16* const a = p.a + row * p.a_stride + step.a_offset;
      // Tile registers are not renamed, so each load comes as late as possible after the register's last use.
      unrolled<kRows * kColumns>([&](auto tile) {
        constexpr int i = tile / kColumns;
        constexpr int j = tile % kColumns;
        if constexpr (j == 0) Tiles::template load<kFirstOfA + i % 2>(a + i * kGroup * p.a_stride, a_bytes);
        if constexpr (i == 0) Tiles::template load<kFirstOfB + j>(b[j] + step.first_pair * p.b_stride, b_bytes);
        Tiles::template multiply_add<tile, kFirstOfA + i % 2, kFirstOfB + j>();
      });
      prefetch.advance<4>();
    }
    unrolled<kRows * kColumns>([&](auto tile) { Tiles::template store<tile>(sums_at(tile), c_bytes); });
  }
};

}  // namespace lockstep::simd
