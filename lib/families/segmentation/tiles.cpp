#include "lib/families/segmentation/tiles.h"

#include <ATen/ATen.h>

#include "lib/core/long_work.h"

namespace lockstep::segmentation {
namespace {

/// A Gaussian an eighth of the window wide, divided by the sum of all windows' Gaussians.
std::vector<at::Tensor> blending_weights(const std::vector<Window>& windows, const at::TensorOptions& options) {
  const int size = windows.front().end;
  const at::Tensor bell = ((at::arange(size, options) - (size - 1) / 2.0) / (size / 8.0)).square().mul(-0.5).exp();
  const at::Tensor total = at::zeros({windows.back().end}, options);
  for (const Window& window : windows) total.narrow(0, window.begin, size).add_(bell);
  std::vector<at::Tensor> weights(windows.size());
  std::ranges::transform(windows, weights.begin(),
                         [&](const Window& window) { return bell / total.narrow(0, window.begin, size); });
  return weights;
}

int overlap_with_previous(const std::vector<Window>& windows, size_t number) {
  return number > 0 && number < windows.size() ? windows[number - 1].end - windows[number].begin : 0;
}

}  // namespace

at::Tensor TileJoiner::Block::part_of(const at::Tensor& image, int first_row) const {
  return image.narrow(0, top - first_row, logits.size(1)).narrow(1, left, logits.size(2));
}

TileJoiner::TileJoiner(std::vector<Window> rows, std::vector<Window> columns, bool blends)
    : rows_(std::move(rows)), columns_(std::move(columns)), blends_(blends && rows_.size() * columns_.size() > 1) {}

std::pair<int, int> TileJoiner::finished(const std::vector<Window>& windows, size_t number) const {
  const Window& window = windows[number];
  if (!blends_) return {window.own_begin, window.own_end};
  return {window.begin, number + 1 < windows.size() ? windows[number + 1].begin : window.end};
}

/// Returns the tile's logits, of which the finished rows and columns are complete.
at::Tensor TileJoiner::blend(const at::Tensor& logits, size_t row, size_t column) {
  if (row_weights_.empty()) {
    row_weights_ = blending_weights(rows_, logits.options());
    column_weights_ = blending_weights(columns_, logits.options());
    int deepest = 0;
    for (size_t each = 0; each < rows_.size(); ++each) deepest = std::max(deepest, overlap_with_previous(rows_, each));
    from_above_ = at::empty({logits.size(0), deepest, columns_.back().end}, logits.options());
  }
  at::Tensor sums = logits * at::outer(row_weights_[row], column_weights_[column]);
  if (column > 0) sums.narrow(2, 0, from_left_.size(2)).add_(from_left_);
  const auto [left, right] = finished(columns_, column);
  from_left_ = sums.slice(2, right - left);

  const at::Tensor complete = sums.narrow(2, 0, right - left);
  const at::Tensor carried = from_above_.slice(2, left, right);
  const int above = overlap_with_previous(rows_, row);
  const int below = overlap_with_previous(rows_, row + 1);
  complete.narrow(1, 0, above).add_(carried.narrow(1, 0, above));
  carried.narrow(1, 0, below).copy_(complete.slice(1, complete.size(1) - below));
  return sums;
}

void TileJoiner::add_row(size_t row, const std::function<at::Tensor(const Window&)>& logits_of,
                         const std::function<void(const Block&)>& take) {
  const auto [top, bottom] = finished(rows_, row);
  for (size_t column = 0; column < columns_.size(); ++column) {
    report_long_work(static_cast<double>(row * columns_.size() + column) /
                     static_cast<double>(rows_.size() * columns_.size()));
    const auto [left, right] = finished(columns_, column);
    const at::Tensor logits = logits_of(columns_[column]);
    take({(blends_ ? blend(logits, row, column) : logits)
              .narrow(1, top - rows_[row].begin, bottom - top)
              .narrow(2, left - columns_[column].begin, right - left)
              .contiguous(),
          top, left});
  }
}

}  // namespace lockstep::segmentation
