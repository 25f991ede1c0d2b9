#include "lib/ops/gemm/gemm_simd.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/gemm/gemm_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/gemm/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

constexpr size_t kTileRows = 6;
constexpr size_t kTileVectors = kWideLanes == 16 ? 4 : 2;  // As the registers allow.
constexpr size_t kPanel = kTileVectors * kWideLanes;
constexpr size_t kLine = 16;

constexpr size_t kMostDepth = 384;
constexpr size_t kMostTurnedDepth = 128;
constexpr size_t kPackedFloats = kWideLanes == 16 ? 128 << 10 : 64 << 10;  // Half of the usual second-level cache.
constexpr size_t kTurnedRows = 96;                                         // Packed at once if a is transposed.
constexpr size_t kTurnedStride = kTurnedRows + kLine;                      // An odd number of cache lines.

struct Scratch {
  alignas(64) std::array<float, kPackedFloats> b;
  alignas(64) std::array<float, kMostTurnedDepth * kTurnedStride> a;
};

void transpose_padded(const float* from, size_t from_stride, size_t rows, size_t columns, float* to, size_t to_stride) {
  for (size_t row = 0; row < to_stride; row += kWideLanes) {
    for (size_t column = 0; column < columns; column += kWideLanes) {
      const auto load = [&](size_t i) HWY_ATTR {
        return row + i < rows ? hn::LoadU(Wide(), from + (row + i) * from_stride + column) : hn::Zero(Wide());
      };
      transpose_square(load, to + column * to_stride + row, to_stride);
    }
  }
}

void transpose(const float* from, size_t from_stride, size_t rows, size_t columns, float* to, size_t to_stride) {
  const size_t whole_rows = rows - rows % kWideLanes;
  const size_t whole_columns = columns - columns % kWideLanes;
  for (size_t row = 0; row < whole_rows; row += kWideLanes) {
    for (size_t column = 0; column < whole_columns; column += kWideLanes) {
      transpose_square([&](size_t i) HWY_ATTR { return hn::LoadU(Wide(), from + (row + i) * from_stride + column); },
                       to + column * to_stride + row, to_stride);
    }
  }
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      to[column * to_stride + row] = from[row * from_stride + column];
  }
}

HWY_INLINE void copy_floats(const float* from, size_t count, float* to) {
  for_each_vector(count, [=](auto tag, size_t i) HWY_ATTR { hn::StoreU(hn::LoadU(tag, from + i), tag, to + i); });
}

/// Packs b as panels [depth, kPanel], with zeros beyond the last column.
void pack_b(const Operand& b, size_t depth, size_t columns, float* packed) {
  const Wide tag;
  const size_t whole = columns - columns % kPanel;
  if (whole < columns) std::fill_n(packed + whole * depth, depth * kPanel, 0.0F);
  if (b.column_stride != 1) {
    for (size_t first = 0; first < columns; first += kPanel)
      transpose(b.from(0, first).values, b.column_stride, HWY_MIN(kPanel, columns - first), depth,
                packed + first * depth, kPanel);
    return;
  }
  for (size_t k = 0; k < depth; ++k) {
    const float* const row = b.values + k * b.row_stride;
    for (size_t first = 0; first < whole; first += kPanel) {
      unrolled<kTileVectors>([&](auto j) HWY_ATTR {
        hwy::Prefetch(row + 4 * b.row_stride + first + j * kWideLanes);
        hn::Store(hn::LoadU(tag, row + first + j * kWideLanes), tag,
                  packed + first * depth + k * kPanel + j * kWideLanes);
      });
    }
    copy_floats(row + whole, columns - whole, packed + whole * depth + k * kPanel);
  }
}

/// Prefetches into the L2 cache.
HWY_INLINE void fetch(const float* place) { __builtin_prefetch(place, /*for writing=*/0, /*locality=*/2); }

/// The operands' next blocks, to be prefetched if they are contiguous. Otherwise packing them would wait for memory.
class Upcoming {
 public:
  Upcoming() = default;
  Upcoming(std::span<const float> a, std::span<const float> b) : left_{a, b} {}

  /// Returns the next addresses to prefetch, or `idle`, which is already in the cache, once a block is used up.
  std::array<const float*, 2> take(size_t count, const float* idle) {
    std::array<const float*, 2> runs{};
    for (size_t i = 0; i < runs.size(); ++i) {
      runs[i] = left_[i].empty() ? idle : left_[i].data();
      left_[i] = left_[i].subspan(HWY_MIN(count, left_[i].size()));
    }
    return runs;
  }

 private:
  std::array<std::span<const float>, 2> left_;
};

struct Tile {
  size_t depth;
  Operand a;
  const float* b;
  float* c;
  size_t c_stride;
  bool adds;
  std::array<const float*, 2>
      ahead;                // Prefetched meanwhile: the next rows of a, or the next runs of a transposed a and of b.
  size_t ahead_stride = 0;  // Between those rows.
};

template <size_t kRows, size_t kVectors, bool kIsTurned>
HWY_NOINLINE void multiply_tile(const Tile& tile) {
  const Wide tag;
  const float* a = tile.a.values;
  const float* b = tile.b;
  const size_t row_stride = kIsTurned ? 1 : tile.a.row_stride;
  const size_t depth_stride = kIsTurned ? tile.a.column_stride : 1;
  std::array<std::array<hn::Vec<Wide>, kVectors>, kRows> sums;
  unrolled<kRows>([&](auto i) HWY_ATTR {
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      sums[i][j] = hn::Zero(tag);
      hwy::Prefetch(tile.c + i * tile.c_stride + j * kWideLanes);
    });
  });
  for (size_t first = 0; first < tile.depth; first += kLine) {
    unrolled<kRows>([&](auto i) HWY_ATTR {
      fetch(tile.ahead[0] + (kIsTurned ? first * kRows + i * kLine : i * tile.ahead_stride + first));
      if (kIsTurned) fetch(tile.ahead[1] + first * kRows + i * kLine);
    });
    for (size_t k = HWY_MIN(kLine, tile.depth - first); k > 0; --k, a += depth_stride, b += kPanel) {
      std::array<hn::Vec<Wide>, kVectors> right;
      unrolled<kVectors>([&](auto j) HWY_ATTR { right[j] = hn::Load(tag, b + j * kWideLanes); });
      unrolled<kRows>([&](auto i) HWY_ATTR {
        const auto left = hn::Set(tag, a[i * row_stride]);
        unrolled<kVectors>([&](auto j) HWY_ATTR { sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]); });
      });
    }
  }
  const bool adds = tile.adds;
  float* const c = tile.c;
  const size_t c_stride = tile.c_stride;
  unrolled<kRows>([&](auto i) HWY_ATTR {
    unrolled<kVectors>([&](auto j) HWY_ATTR {
      float* const out = c + i * c_stride + j * kWideLanes;
      hn::StoreU(adds ? hn::Add(sums[i][j], hn::LoadU(tag, out)) : sums[i][j], tag, out);
    });
  });
}

template <size_t kRows, bool kIsTurned>
HWY_INLINE void multiply_vectors(const Tile& tile, size_t vectors) {
  unrolled<kTileVectors>([&](auto j) HWY_ATTR {
    if (j + 1 == vectors) multiply_tile<kRows, j + 1, kIsTurned>(tile);
  });
}

/// Multiplies kRows rows of a by all panels.
template <size_t kRows, bool kIsTurned>
void multiply_strip(Tile tile, size_t columns, Upcoming& upcoming) {
  // All panels read these rows, so they should stay in the first-level cache. Transposed rows would take a cache line
  // for each term there, and rows that are a multiple of 2 KiB apart would evict each other.
  constexpr size_t kCopyStride = kIsTurned ? 8 : kMostDepth + kLine;
  alignas(64) std::array<float, kCopyStride*(kIsTurned ? kMostTurnedDepth : kRows)> copy;
  if (kIsTurned && kWideLanes < 16 && columns >= 4 * kPanel) {  // With AVX-512, b alone fills that cache.
    for (size_t k = 0; k < tile.depth; ++k)
      std::memcpy(&copy[k * kCopyStride], tile.a.from(0, k).values, kCopyStride * sizeof(float));
    tile.a = {copy.data(), 1, kCopyStride};
  } else if (!kIsTurned && columns >= 4 * kPanel && tile.a.row_stride % 512 == 0) {
    for (size_t i = 0; i < kRows; ++i) copy_floats(tile.a.from(i, 0).values, tile.depth, &copy[i * kCopyStride]);
    tile.a = {copy.data(), kCopyStride, 1};
  }
  for (size_t first = 0; first < columns; first += kPanel, tile.b += kPanel * tile.depth, tile.c += kPanel) {
    const size_t width = HWY_MIN(kPanel, columns - first);
    if (kIsTurned) tile.ahead = upcoming.take(kRows * tile.depth, tile.a.values);
    if (width % kWideLanes == 0) {
      multiply_vectors<kRows, kIsTurned>(tile, width / kWideLanes);
      continue;
    }
    alignas(64) std::array<float, kRows * kPanel> whole;
    multiply_vectors<kRows, kIsTurned>(
        {tile.depth, tile.a, tile.b, whole.data(), kPanel, false, tile.ahead, tile.ahead_stride},
        width / kWideLanes + 1);
    for (size_t i = 0; i < kRows; ++i) {
      float* const out = tile.c + i * tile.c_stride;
      for (size_t j = 0; j < width; ++j) out[j] = tile.adds ? whole[i * kPanel + j] + out[j] : whole[i * kPanel + j];
    }
  }
}

template <bool kIsTurned>
void multiply_rows(const Tile& first, size_t rows, size_t columns, Upcoming& upcoming) {
  const auto from = [&](size_t row) {
    Tile tile = first;
    tile.a = first.a.from(row, 0);
    tile.c += row * tile.c_stride;
    tile.ahead[0] = tile.a.from(row + 2 * kTileRows <= rows ? kTileRows : 0, 0).values;
    tile.ahead_stride = tile.a.row_stride;
    return tile;
  };
  size_t row = 0;
  // Eight rows are split as 4 + 4 rather than 6 + 2, because two rows keep too few accumulators in flight.
  for (; rows - row >= kTileRows && rows - row != 8; row += kTileRows)
    multiply_strip<kTileRows, kIsTurned>(from(row), columns, upcoming);
  for (; row + 4 <= rows; row += 4) multiply_strip<4, kIsTurned>(from(row), columns, upcoming);
  for (; row < rows; ++row) multiply_strip<1, kIsTurned>(from(row), columns, upcoming);
}

size_t even_part(size_t count, size_t most, size_t multiple) {
  const size_t parts = hwy::DivCeil(count, most / multiple * multiple);
  return hwy::RoundUpTo(hwy::DivCeil(count, parts), multiple);
}

void gemm(const Gemm& p) {
  thread_local const auto scratch = std::make_unique<Scratch>();
  const bool is_turned = p.a.column_stride != 1;
  const size_t depth_each = even_part(p.depth, is_turned ? kMostTurnedDepth : kMostDepth, kLine);
  const size_t columns_each = even_part(p.columns, kPackedFloats / depth_each, kPanel);
  for (size_t column = 0; column < p.columns; column += columns_each) {
    const size_t columns = HWY_MIN(columns_each, p.columns - column);
    for (size_t k = 0; k < p.depth; k += depth_each) {
      const size_t depth = HWY_MIN(depth_each, p.depth - k);
      pack_b(p.b.from(k, column), depth, columns, scratch->b.data());
      Tile tile{depth, p.a.from(0, k), scratch->b.data(), p.c + column, p.c_stride, p.adds_to_c || k > 0};
      Upcoming upcoming;
      if (!is_turned) {
        multiply_rows<false>(tile, p.rows, columns, upcoming);
        continue;
      }
      if (const size_t next = HWY_MIN(depth_each, p.depth - k - depth); p.b.column_stride == 1) {
        upcoming = {{p.a.from(0, k + depth).values, p.a.column_stride == p.rows ? next * p.rows : 0},
                    {p.b.from(k + depth, 0).values, p.b.row_stride == columns ? next * columns : 0}};
      }
      tile.a = {scratch->a.data(), 1, kTurnedStride};
      for (size_t row = 0; row < p.rows; row += kTurnedRows, tile.c += kTurnedRows * p.c_stride) {
        const size_t rows = HWY_MIN(kTurnedRows, p.rows - row);
        for (size_t i = 0; i < depth; ++i) {
          for (size_t j = 0; j < rows; j += kLine) hwy::Prefetch(p.a.from(row + j, k + i + 8).values);
          copy_floats(p.a.from(row, k + i).values, rows, &scratch->a[i * kTurnedStride]);
        }
        multiply_rows<true>(tile, rows, columns, upcoming);
      }
    }
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(gemm);
HWY_EXPORT(transpose);
HWY_EXPORT(transpose_padded);

void gemm(const Gemm& product) { HWY_DYNAMIC_DISPATCH(gemm)(product); }

void transpose(const float* from, size_t from_stride, size_t rows, size_t columns, float* to, size_t to_stride) {
  HWY_DYNAMIC_DISPATCH(transpose)(from, from_stride, rows, columns, to, to_stride);
}

void transpose_padded(const float* from, size_t from_stride, size_t rows, size_t columns, float* to, size_t to_stride) {
  HWY_DYNAMIC_DISPATCH(transpose_padded)(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace lockstep::simd
#endif
