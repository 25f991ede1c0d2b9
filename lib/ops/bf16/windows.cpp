#include "lib/ops/bf16/windows.h"

#include <algorithm>
#include <numeric>

#include "lib/core/bytes.h"

namespace lockstep::ops::bf16 {

Windows::Windows(const Correlation& problem, const Grid& grid, int64_t chunk, int64_t cells) : chunk_(chunk) {
  std::vector<int64_t> offsets;
  for (const Output& output : problem.outputs) {
    for (const Tap& tap : output.taps) offsets.push_back(grid.offset_of(tap.shift));
  }
  place_windows(std::move(offsets), cells);
  // Without padding, one chunk can span neighbouring pixels of few channels. But such chunks straddle cache lines.
  const int64_t without_padding = place_sources(problem, grid, 1);
  const int64_t with_padding = place_sources(problem, grid, chunk);
  if (5 * without_padding <= 4 * with_padding) place_sources(problem, grid, 1);
}

// Taps that are further apart than a block is long, such as those of different slices, get separate windows.
void Windows::place_windows(std::vector<int64_t> offsets, int64_t cells) {
  std::ranges::sort(offsets);
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (i == 0 || offsets[i] - offsets[i - 1] > cells) windows_.push_back({offsets[i], 0, rows_});
    Window& window = windows_.back();
    window.margin = offsets[i] - window.first_cell;
    rows_ = window.first_row + cells + window.margin;
  }
}

int64_t Windows::place_sources(const Correlation& problem, const Grid& grid, int64_t channel_multiple) {
  columns_ = {0};
  for (const Pixels& source : problem.sources)
    columns_.push_back(columns_.back() + round_up(source.channels, channel_multiple));
  // A chunk is one cache line. Rows are an odd number of lines apart, so that they spread over all cache sets.
  row_stride_ = channel_multiple > 1 ? (columns_.back() / chunk_ | 1) * chunk_ : columns_.back();
  chunks_.clear();
  int64_t count = 0;
  for (const Output& output : problem.outputs)
    count += std::ssize(chunks_.emplace_back(cover(problem, grid, output)).offsets);
  return count;
}

Chunks Windows::cover(const Correlation& problem, const Grid& grid, const Output& output) const {
  std::vector<int64_t> starts;
  for (const Tap& tap : output.taps) {
    const int64_t offset = grid.offset_of(tap.shift);
    const Window& window = *std::prev(std::ranges::upper_bound(windows_, offset, {}, &Window::first_cell));
    starts.push_back((window.first_row + offset - window.first_cell) * row_stride_ + columns_[tap.source]);
  }
  std::vector<size_t> order(starts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t tap) { return starts[tap]; });

  Chunks chunks{{}, {}, std::vector<int64_t>(starts.size())};
  int64_t covered = 0;  // The end of the last chunk.
  for (const size_t tap : order) {
    covered = std::max(covered, starts[tap]);
    chunks.of_taps[tap] = std::ssize(chunks.offsets) * chunk_ - (covered - starts[tap]);
    const int64_t end = starts[tap] + problem.sources[output.taps[tap].source].channels;
    if (covered > starts[tap]) chunks.lengths.back() = std::min(chunk_, end - chunks.offsets.back());
    for (; covered < end; covered += chunk_) {
      chunks.offsets.push_back(covered);
      chunks.lengths.push_back(std::min(chunk_, end - covered));
    }
  }
  return chunks;
}

void prefetch_cells(simd::Prefetch& prefetch, const Grid& grid, std::span<const Pixels> views, int64_t first,
                    int64_t count) {
  int64_t useful_bytes = 0;
  for (const Pixels& view : views) useful_bytes += count * view.pixel_bytes();
  const char* added_first = nullptr;
  const char* added_end = nullptr;
  for (const Pixels& view : views) {
    const char* const begin = grid.near(view, first);
    const char* const end = grid.near(view, first + count);
    // The phases of a strided convolution are interleaved views of the same memory.
    const bool is_added = std::less<>()(begin, added_end) && std::less<>()(added_first, end);
    if (is_added || 2 * (end - begin) > 3 * useful_bytes) continue;
    prefetch.add(begin, end - begin);
    added_first = begin;
    added_end = end;
  }
}

}  // namespace lockstep::ops::bf16
