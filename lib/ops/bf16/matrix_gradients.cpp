// differentiate_matrices() of correlation.h. Its sums run over the cells, so a pair must hold two cells. A block's cell
// i is paired with the cell half a block later, and not with its neighbour, so that one copy of the sources serves taps
// of any offset.

#include <ATen/ATen.h>

#include <numeric>

#include "lib/ops/bf16/windows.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops::bf16 {
namespace {

using simd::kGroup;
using simd::kStepTerms;
using simd::Pair;

constexpr int64_t kProductsWorthAThread = 1 << 21;
constexpr int64_t kStrip = 2 * kGroup;
constexpr int64_t kVectorStrip = 48;
constexpr int64_t kCachedPixelBytes = 256 << 10;

struct Sizes {
  int64_t cells = 0;
  int64_t source_channels = 0;
  int64_t outputs = 0;
  int64_t weights = 0;
};

/// Threads divide both the cells and the output channels.
struct Division {
  int64_t cell_shares = 1;
  int64_t output_shares = 1;
};

/// Each share of the cells needs sums of its own, and each share of the outputs copies the sources again. This takes
/// the division in which the busiest thread has the least to do.
Division divide(const Sizes& sizes) {
  const int64_t threads =
      threads_for(sizes.cells * (sizes.weights + 100 * (sizes.source_channels + sizes.outputs)), kProductsWorthAThread);
  const int64_t groups = divide_up(sizes.outputs, kGroup);
  const int64_t steps = divide_up(sizes.cells, kStepTerms);
  Division best;
  int64_t least_cost = INT64_MAX;
  for (int64_t output_shares = 1; output_shares <= std::min(threads, groups); ++output_shares) {
    const int64_t cell_shares = std::min(threads / output_shares, steps);
    const int64_t cells = divide_up(steps, cell_shares) * kStepTerms;
    const int64_t outputs = divide_up(groups, output_shares) * kGroup;
    const int64_t weights = sizes.weights / sizes.outputs * outputs;
    // In products: copying a value takes about as long as 100 of them, and summing a weight over threads as 400.
    const int64_t cost =
        cells * (weights + 100 * (sizes.source_channels + outputs)) + (cell_shares > 1 ? 400 * weights : 0);
    if (cost < least_cost) best = {cell_shares, output_shares};
    least_cost = std::min(cost, least_cost);
  }
  return best;
}

/// The length of a block is a multiple of this. Vector registers leave out pairs of two margin cells, so the margins of
/// both halves of a block should coincide.
int64_t unit_of_blocks(const Grid& grid, const Sizes& sizes, const Division& division) {
  constexpr int64_t kLongestPeriod = 400;
  if (simd::multiplies_tiles()) return kStepTerms;
  const int64_t most = division.cell_shares == 1 ? sizes.cells : sizes.cells / (16 * division.cell_shares);
  int64_t period = grid.period_within(std::min(kLongestPeriod, most));
  // A last block whose second half is empty would waste more than the margins do.
  while (period > 1 && 7 * round_up(sizes.cells, 2 * period) > 8 * sizes.cells) period = grid.period_within(period - 1);
  return 2 * period;
}

EvenBlocks blocks_of_cells(const Sizes& sizes, const Division& division, int64_t unit) {
  // Each block loads and stores all sums, which takes long unless they fit in the cache.
  const int64_t shortest = 4 * sizes.weights / division.output_shares > kCachedPixelBytes ? 640 : 256;
  const int64_t channels = std::max(sizes.source_channels + sizes.outputs / division.output_shares, 2 * kStepTerms);
  return {sizes.cells, unit, std::max(shortest, kCachedPixelBytes / (2 * channels)), division.cell_shares};
}

/// Returns steps over those pairs of `gradient`'s rows in which at least one is a pixel. Tiles take all pairs.
std::vector<simd::Step> steps_with_pixels(const PixelList& gradient, int64_t pairs) {
  if (simd::multiplies_tiles()) return simd::steps_through(2 * pairs);
  std::vector<simd::Step> steps;
  for (int32_t pair = 0; pair < pairs; ++pair) {
    if (!gradient.has_pixel(pair) && !gradient.has_pixel(pair + pairs)) continue;
    if (steps.empty() || steps.back().pairs == kGroup || steps.back().first_pair + steps.back().pairs != pair)
      steps.push_back({2 * int64_t{pair}, pair, 0});
    ++steps.back().pairs;
  }
  return steps;
}

class MatrixGradients {
 public:
  MatrixGradients(const Correlation& problem, const Grid& grid, const Sizes& sizes)
      : problem_(problem),
        gradient_(problem.outputs.at(0).pixels),
        grid_(grid),
        division_(divide(sizes)),
        unit_(unit_of_blocks(grid, sizes, division_)),
        blocks_(blocks_of_cells(sizes, division_, unit_)),
        outputs_(sizes.outputs, kGroup, sizes.outputs + kGroup, division_.output_shares),
        windows_(problem, grid, kGroup, blocks_.longest() / 2),
        columns_(std::ssize(windows_.chunks(0).offsets) * kGroup),
        sums_stride_((columns_ / kGroup | 1) * kGroup),
        sums_each_(round_up(sizes.outputs, kGroup) * sums_stride_) {}

  void compute() const {
    const int64_t shares = division_.cell_shares;
    const at::Tensor memory = at::empty({blocks_.size() > 1 ? shares * sums_each_ : 0}, at::kFloat);
    auto* const sums = memory.data_ptr<float>();
    for_each_in_parallel(shares * outputs_.size(), shares * outputs_.size(), [&](int64_t task) {
      const int64_t share = task / outputs_.size();
      const int64_t begin = share * blocks_.size() / shares;
      const int64_t end = (share + 1) * blocks_.size() / shares;
      for (int64_t block = begin; block < end; ++block)
        add_block(block, task % outputs_.size(), block == begin, block + 1 == end, sums + share * sums_each_);
    });
    if (shares == 1) return;
    for_each_share(gradient_.channels, shares * outputs_.size(), [&](int64_t /*share*/, int64_t begin, int64_t end) {
      write({sums + begin * sums_stride_, shares, sums_each_, sums_stride_}, begin, end - begin);
    });
  }

 private:
  const Pair* pair_sources(int64_t first_cell, int64_t pairs) const {
    thread_local ThreadScratch scratch;
    thread_local PixelList list;
    auto* const copy = scratch.room_for<Pair>(windows_.size());
    for (const Windows::Window& window : windows_.windows()) {
      for (size_t i = 0; i < problem_.sources.size(); ++i) {
        simd::ListedRows rows =
            list.to_read(grid_, problem_.sources[i], first_cell + window.first_cell, 2 * pairs + window.margin);
        rows.count -= pairs;
        simd::pair_rows(rows, pairs, copy + window.first_row * windows_.row_stride() + windows_.first_column(i),
                        windows_.row_stride(), kGroup);
      }
    }
    return copy;
  }

  /// Adds a block of cells to the sums of one share of the outputs. If those sums are complete, it writes them out.
  void add_block(int64_t block, int64_t output_share, bool is_first, bool is_last, float* sums) const {
    thread_local ThreadScratch turned_scratch;
    thread_local ThreadScratch strip_scratch;
    thread_local PixelList list;
    const int64_t first_cell = blocks_.first(block);
    const int64_t pairs = round_up(blocks_.length(block), unit_) / 2;
    const Pair* const sources = pair_sources(first_cell, pairs);

    const int64_t first_output = outputs_.first(output_share);
    Pixels gradient = gradient_;
    gradient.data += first_output * gradient.pixel_bytes() / gradient.channels;
    gradient.channels = outputs_.length(output_share);
    const int64_t turned_pairs = round_up(pairs, kGroup);
    const int64_t turned_stride = (turned_pairs / kGroup | 1) * kGroup;
    auto* const turned = turned_scratch.room_for<Pair>(outputs_.longest() * turned_stride);
    simd::ListedRows rows = list.to_read(grid_, gradient, first_cell, pairs + turned_pairs);
    rows.count = turned_pairs;
    simd::pair_and_transpose_rows(rows, pairs, turned, turned_stride);
    const std::vector<simd::Step> steps = steps_with_pixels(list, pairs);

    simd::Prefetch prefetch;
    if (!is_last) {
      const Windows::Window& last = windows_.windows().back();
      prefetch_cells(prefetch, grid_, problem_.sources, first_cell + 2 * pairs + last.first_cell + last.margin,
                     2 * pairs);
      prefetch_cells(prefetch, grid_, {&gradient, 1}, first_cell + 2 * pairs, 2 * pairs);
    }
    const int64_t rows_at_once = simd::multiplies_tiles() ? kStrip : kVectorStrip;
    for (int64_t row = 0; row < gradient.channels; row += rows_at_once) {
      const int64_t count = std::min(rows_at_once, gradient.channels - row);
      float* const strip = blocks_.size() == 1 ? strip_scratch.room_for<float>(rows_at_once * sums_stride_)
                                               : sums + (first_output + row) * sums_stride_;
      simd::multiply(
          {simd::padded_rows(count), columns_, steps, &turned[row * turned_stride].first, 2 * turned_stride, sources,
           windows_.row_stride(), windows_.chunks(0).offsets.data(), strip, sums_stride_, /*adds_to_c=*/!is_first},
          prefetch);
      if (is_last && division_.cell_shares == 1) write({strip, 1, 0, sums_stride_}, first_output + row, count);
    }
  }

  /// Writes the gradients of `count` output channels.
  void write(const simd::Addends& sums, int64_t first_output, int64_t count) const {
    const std::vector<Tap>& taps = problem_.outputs[0].taps;
    for (size_t i = 0; i < taps.size(); ++i) {
      simd::Addends of_tap = sums;
      of_tap.values += windows_.chunks(0).of_taps[i];
      simd::sum_matrices(of_tap, count, problem_.sources[taps[i].source].channels,
                         taps[i].matrix + first_output * taps[i].output_stride, taps[i].output_stride);
    }
  }

  const Correlation& problem_;
  const Pixels& gradient_;
  Grid grid_;
  Division division_;
  int64_t unit_;
  EvenBlocks blocks_;
  EvenBlocks outputs_;
  Windows windows_;
  int64_t columns_;
  int64_t sums_stride_;
  int64_t sums_each_;
};

}  // namespace

void differentiate_matrices(const Correlation& problem) {
  const Output& output = problem.outputs.at(0);
  if (output.taps.empty()) return;
  const Grid grid = problem.grid();
  Sizes sizes{.cells = grid.cells_through(output.pixels), .outputs = output.pixels.channels};
  for (const Pixels& source : problem.sources) sizes.source_channels += source.channels;
  for (const Tap& tap : output.taps) sizes.weights += problem.sources[tap.source].channels * sizes.outputs;
  MatrixGradients(problem, grid, sizes).compute();
}

}  // namespace lockstep::ops::bf16
