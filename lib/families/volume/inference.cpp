#include "lib/families/volume/inference.h"

#include <ATen/ATen.h>

#include <cmath>

namespace lockstep::volume {
namespace {

/// [length]: an eighth of it wide.
at::Tensor bell(int64_t length, const at::TensorOptions& options) {
  return ((at::arange(length, options) - length / 2) / (static_cast<double>(length) / 8)).square().mul(-0.5).exp();
}

/// [z], [y] and [x] -> [z, y, x]
at::Tensor outer(const std::array<at::Tensor, 3>& lines) {
  return lines[0].view({-1, 1, 1}) * lines[1].view({-1, 1}) * lines[2];
}

/// The sum over models and flips.
at::Tensor predict_window(std::span<Network* const> models, const at::Tensor& window, int flips) {
  at::Tensor sum;
  for (int flip = 0; flip < flips; ++flip) {
    std::vector<int64_t> axes;
    for (int axis = 0; axis < 3; ++axis) {
      if ((flip >> axis & 1) != 0) axes.push_back(axis - 3);
    }
    for (const Network* model : models) {
      const at::Tensor logits = model->forward(window.flip(axes).unsqueeze(0), 1)[0].squeeze(1).flip(axes);
      sum = sum.defined() ? sum + logits : logits;
    }
  }
  return sum;
}

}  // namespace

std::vector<int64_t> window_starts(int64_t length, int64_t window) {
  const int64_t gaps = divide_up(2 * (length - window), window);
  std::vector<int64_t> starts{0};
  for (int64_t i = 1; i <= gaps; ++i)
    starts.push_back(std::llrint(static_cast<double>(i * (length - window)) / static_cast<double>(gaps)));
  return starts;
}

at::Tensor slide_window(std::span<Network* const> models, const at::Tensor& image, const Extent& patch, bool mirror) {
  const at::TensorOptions options = models.front()->options();
  VoxelBox inside{{}, extent_of(image)};
  Extent size{};
  std::array<std::vector<int64_t>, 3> starts;
  std::array<at::Tensor, 3> bells;
  std::array<at::Tensor, 3> totals;  // The weights are a product over the axes, and so is their sum.
  for (size_t axis = 0; axis < 3; ++axis) {
    size[axis] = std::max(inside.size[axis], patch[axis]);
    inside.corner[axis] = (size[axis] - inside.size[axis]) / 2;
    starts[axis] = window_starts(size[axis], patch[axis]);
    bells[axis] = bell(patch[axis], options);
    totals[axis] = at::zeros({size[axis]}, options);
    for (const int64_t start : starts[axis]) totals[axis].narrow(0, start, patch[axis]).add_(bells[axis]);
  }
  at::Tensor padded = image.to(options);
  if (size != inside.size) {
    padded = at::zeros({image.size(0), size[0], size[1], size[2]}, options);
    part_of(padded, inside).copy_(image);
  }

  const int flips = mirror ? 8 : 1;
  const at::Tensor weights = outer(bells) / (flips * std::ssize(models));
  at::Tensor sums;
  for (const int64_t z : starts[0]) {
    for (const int64_t y : starts[1]) {
      for (const int64_t x : starts[2]) {
        const VoxelBox window{{z, y, x}, patch};
        const at::Tensor logits = predict_window(models, part_of(padded, window), flips);
        if (!sums.defined()) sums = at::zeros({logits.size(0), size[0], size[1], size[2]}, options);
        part_of(sums, window).add_(logits * weights);
      }
    }
  }
  return part_of(sums.div_(outer(totals)), inside);
}

at::Tensor label_scan(const at::Tensor& logits, const Targets& targets, const VoxelBox& crop, const Extent& size) {
  at::Tensor labels = at::zeros(size, at::kChar);
  part_of(labels, crop).copy_(targets.decode([&](int64_t output) { return on_own_grid(logits, output, crop); }).cpu());
  return labels;
}

}  // namespace lockstep::volume
