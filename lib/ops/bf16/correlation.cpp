// correlate() copies the sources and packs the matrices into the two operands of a PairProduct. The smaller operand is
// prepared first and shared by all threads. Each thread prepares its own blocks of the larger one, just before it
// multiplies them, so that they never leave its cache.

#include "lib/ops/bf16/correlation.h"

#include <ATen/ATen.h>

#include "lib/ops/bf16/packing.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops::bf16 {
namespace {

using simd::Bf16;
using simd::kGroup;
using simd::kStepTerms;
using simd::Pair;

constexpr int64_t kProductsWorthAThread = 1 << 21;
constexpr int64_t kStrip = 2 * kGroup;  // The rows, and the columns, that the multiplication takes at once.
// Parts of a second-level cache of 1 MiB or more.
constexpr int64_t kCachedPixelBytes = 128 << 10;
constexpr int64_t kCachedWeightBytes = 384 << 10;

struct Range {
  int64_t first;
  int64_t count;
};

/// Where the rows of a block's product go.
struct OutputRows {
  /// With `keeps_margins` each cell is a row, and otherwise only each cell that has a pixel.
  void list(const Grid& grid, const Output& output, Range range, bool keeps_margins) {
    pixels.resize(range.count);
    grid.locate(output.pixels, range.first, range.count, nullptr, pixels.data());
    biases.resize(output.bias ? range.count : 0);
    if (output.bias) grid.locate(*output.bias, range.first, range.count, nullptr, biases.data());
    if (keeps_margins) return;
    cells.resize(range.count);
    size_t kept = 0;
    for (int32_t cell = 0; cell < range.count; ++cell) {
      cells[kept] = cell;
      if (output.bias) biases[kept] = biases[cell];
      pixels[kept] = pixels[cell];
      kept += pixels[cell] != nullptr ? 1 : 0;
    }
    pixels.resize(kept);
  }

  std::vector<void*> pixels;
  std::vector<void*> biases;
  std::vector<int32_t> cells;  ///< Counted from the start of the range.
};

class Correlator {
 public:
  /// Each copy of the sources serves at most `cells_in_a_copy` cells, which is a multiple of kStrip.
  Correlator(const Correlation& problem, const Grid& grid, int64_t cells_in_a_copy)
      : problem_(problem), grid_(grid), windows_(problem, grid, kStepTerms, cells_in_a_copy), copied_(cells_in_a_copy) {
    for (size_t i = 0; i < problem.outputs.size(); ++i) {
      packings_.emplace_back(problem, problem.outputs[i], windows_.chunks(i));
      outputs_.push_back(problem.outputs[i].pixels);
    }
  }

  void share_the_weights(const EvenBlocks& blocks, int64_t threads) const {
    std::vector<at::Tensor> packed;
    packed.reserve(packings_.size());
    for (const Packing& packing : packings_) packed.push_back(packing.all_groups());
    // If there are too few blocks of cells, several threads copy the same block and divide the output channels.
    const int64_t parts = std::max<int64_t>(threads / blocks.size(), 1);
    for_each_share(blocks.size() * parts, threads, [&](int64_t /*share*/, int64_t begin, int64_t end) {
      thread_local ThreadScratch scratch;
      Bf16* const copy = scratch.room_for<Bf16>(windows_.size());
      for (int64_t task = begin; task < end; ++task) {
        const Range cells{blocks.first(task / parts), blocks.length(task / parts)};
        copy_sources(cells.first, copy, 0, 1);
        simd::Prefetch prefetch;
        if (task + 1 < end) prefetch_block(cells.first + cells.count, prefetch);
        for (size_t i = 0; i < packings_.size(); ++i) {
          const EvenBlocks groups = blocks_of_groups(i, parts);
          const auto* const weights = static_cast<const Pair*>(packed[i].const_data_ptr());
          for (int64_t block = task % parts; block < groups.size(); block += parts) {
            multiply(i, copy, cells, weights + groups.first(block) * packings_[i].group_stride(),
                     {groups.first(block), groups.length(block)}, prefetch);
          }
        }
      }
    });
  }

  void share_the_sources(int64_t cells, int64_t threads) const {
    const at::Tensor memory = at::empty({windows_.size()}, at::kBFloat16);
    auto* const copy = static_cast<Bf16*>(memory.data_ptr());
    for_each_in_parallel(threads, threads, [&](int64_t part) { copy_sources(0, copy, part, threads); });
    for (size_t i = 0; i < packings_.size(); ++i) {
      const Packing& packing = packings_[i];
      const at::Tensor kept = packing.is_kept() ? packing.all_groups() : at::Tensor();
      const EvenBlocks groups = blocks_of_groups(i, threads);
      // If there are too few blocks of output channels, several threads pack the same block and divide the cells.
      const EvenBlocks parts(cells, kStrip, cells + kStrip, std::max<int64_t>(threads / groups.size(), 1));
      for_each_share(groups.size() * parts.size(), threads, [&](int64_t /*share*/, int64_t begin, int64_t end) {
        thread_local ThreadScratch scratch;
        Pair* const own = scratch.room_for<Pair>(groups.longest() * packing.group_stride());
        for (int64_t task = begin; task < end; ++task) {
          const Range columns{groups.first(task / parts.size()), groups.length(task / parts.size())};
          const Range rows{parts.first(task % parts.size()), parts.length(task % parts.size())};
          simd::Prefetch prefetch;
          const Pair* weights = own;
          if (kept.defined()) {
            weights = static_cast<const Pair*>(kept.const_data_ptr()) + columns.first * packing.group_stride();
          } else {
            packing.pack(columns.first, columns.count, own);
            if (task + 1 < end) packing.prefetch(columns.first + columns.count, columns.count, prefetch);
          }
          multiply(i, copy + rows.first * windows_.row_stride(), rows, weights, columns, prefetch);
        }
      });
    }
  }

 private:
  EvenBlocks blocks_of_groups(size_t output, int64_t parts) const {
    const Packing& packing = packings_[output];
    return {packing.groups(), kStrip / kGroup, kCachedWeightBytes / (packing.group_stride() * int64_t{sizeof(Pair)}),
            parts};
  }

  /// Makes one of `parts` equal parts of the copy. It fills every row, also for a shorter block: a chunk may reach
  /// into the next row, where its weights are zero, but whatever else was there could be NaN.
  void copy_sources(int64_t first_cell, Bf16* copy, int64_t part, int64_t parts) const {
    thread_local PixelList list;
    const int64_t stride = windows_.row_stride();
    for (const Windows::Window& window : windows_.windows()) {
      const int64_t first = part * (copied_ + window.margin) / parts;
      const int64_t count = (part + 1) * (copied_ + window.margin) / parts - first;
      for (size_t i = 0; i < problem_.sources.size(); ++i) {
        simd::gather_rows(list.to_read(grid_, problem_.sources[i], first_cell + window.first_cell + first, count),
                          copy + (window.first_row + first) * stride + windows_.first_column(i), stride,
                          windows_.padded_channels(i));
      }
    }
    if (part == 0) std::fill_n(copy + windows_.size() - kStepTerms, kStepTerms, Bf16{});
  }

  void prefetch_block(int64_t first_cell, simd::Prefetch& prefetch) const {
    if (windows_.windows().empty()) return;
    const Windows::Window& last = windows_.windows().back();  // Earlier blocks have read the cells of the others.
    prefetch_cells(prefetch, grid_, problem_.sources, first_cell + last.first_cell + last.margin, copied_);
    prefetch_cells(prefetch, grid_, outputs_, first_cell, copied_);
  }

  /// Computes some cells and groups of channels of one output. `copy` and `weights` point at the first of each.
  void multiply(size_t index, const Bf16* copy, Range cells, const Pair* weights, Range groups,
                simd::Prefetch& prefetch) const {
    thread_local ThreadScratch scratch;
    thread_local OutputRows out;
    const Output& output = problem_.outputs[index];
    const Packing& packing = packings_[index];
    const bool is_tiled = simd::multiplies_tiles();
    out.list(grid_, output, cells, /*keeps_margins=*/is_tiled);
    void* const* const rows = out.pixels.data();

    constexpr int64_t kMostGroups = 8;  // The sums of a strip stay in the first-level cache.
    const int64_t strip = simd::strip_rows() * (groups.count == 1 ? 2 : 1);
    const int64_t stride = windows_.row_stride();
    const int64_t sums_stride = (std::min(groups.count, kMostGroups) | 1) * kGroup;
    auto* const sums = scratch.room_for<float>(strip * sums_stride);
    for (int64_t row = 0; row < std::ssize(out.pixels); row += strip) {
      const int64_t count = std::min(strip, std::ssize(out.pixels) - row);
      if (is_tiled && std::count(rows + row, rows + row + count, nullptr) == count) continue;
      for (int64_t group = 0; group < groups.count; group += kMostGroups) {
        const int64_t columns = std::min(kMostGroups, groups.count - group) * kGroup;
        const int64_t first_column = (groups.first + group) * kGroup;
        simd::multiply(
            {simd::padded_rows(count), columns, packing.product_steps(), is_tiled ? copy + row * stride : copy, stride,
             weights, kGroup, packing.group_offsets() + group, sums, sums_stride,
             /*adds_to_c=*/false, is_tiled ? nullptr : &out.cells[row]},
            prefetch);
        simd::scatter_rows(
            sums, sums_stride, {output.bias ? &out.biases[row] : nullptr, output.slope},
            {rows + row, count, std::min(columns, output.pixels.channels - first_column), output.pixels.are_bf16},
            first_column);
      }
    }
  }

  const Correlation& problem_;
  Grid grid_;
  Windows windows_;
  int64_t copied_;
  std::vector<Packing> packings_;
  std::vector<Pixels> outputs_;
};

}  // namespace

Grid Correlation::grid() const {
  Axes extents{};
  const auto cover = [&](const Pixels& pixels, const Axes& shift, int64_t sign) {
    for (size_t axis = 0; axis < extents.size(); ++axis)
      extents[axis] = std::max(extents[axis], pixels.sizes[axis] + std::max<int64_t>(sign * shift[axis], 0));
  };
  for (const Output& output : outputs) {
    cover(output.pixels, {}, 0);
    for (const Tap& tap : output.taps) {
      cover(output.pixels, tap.shift, 1);         // It must not reach past the margin into the next line,
      cover(sources[tap.source], tap.shift, -1);  // nor back through the margin into the previous line.
    }
  }
  return Grid(extents);
}

void correlate(const Correlation& problem) {
  const Grid grid = problem.grid();
  int64_t cells = 0;
  int64_t weights = 0;
  int64_t source_channels = 0;
  int64_t output_channels = 0;
  for (const Pixels& source : problem.sources) source_channels += source.channels;
  for (const Output& output : problem.outputs) {
    cells = std::max(cells, grid.cells_through(output.pixels));
    output_channels += output.pixels.channels;
    for (const Tap& tap : output.taps) weights += problem.sources[tap.source].channels * output.pixels.channels;
  }
  // Narrow layers spend their time on moving pixels, which counts like a hundred products for each value.
  const int64_t threads =
      threads_for(cells * (weights + 100 * (source_channels + output_channels)), kProductsWorthAThread);
  if (weights > cells * source_channels && 2 * weights > kCachedWeightBytes) {
    Correlator(problem, grid, round_up(cells, kStrip)).share_the_sources(cells, threads);
    return;
  }
  // Weights that do not fit in the cache are read again for each block, so blocks must be long enough to pay for that.
  const int64_t shortest = 2 * weights > kCachedWeightBytes ? 256 : 64;
  const int64_t cached = kCachedPixelBytes / (2 * std::max({source_channels, output_channels, kStepTerms}));
  const EvenBlocks blocks(cells, kStrip, std::max(shortest, cached), threads);
  Correlator(problem, grid, blocks.longest()).share_the_weights(blocks, threads);
}

}  // namespace lockstep::ops::bf16
