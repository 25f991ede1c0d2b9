#include "lib/families/volume/inference.h"

#include <ATen/ATen.h>

#include <cmath>
#include "data_hdf5/batch_plan.h"
#include "lib/core/long_work.h"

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

/// The windows along one axis. A volume that is shorter than a window lies in its middle, so a start may be negative.
struct Axis {
  Axis(int64_t length, int64_t window, const at::TensorOptions& options)
      : length(length),
        window(window),
        starts(window_starts(std::max(length, window), window)),
        weights(bell(window, options)) {
    const int64_t margin = std::max<int64_t>(window - length, 0) / 2;
    const at::Tensor sums = at::zeros({std::max(length, window)}, options);
    for (int64_t& start : starts) {
      sums.narrow(0, start, window).add_(weights);
      start -= margin;
    }
    totals = sums.narrow(0, margin, length);
  }

  /// Part `number` of `parts`, with the further voxel.
  Span part(int64_t number, int64_t parts) const {
    return {number * length / parts, std::min((number + 1) * length / parts + 1, length)};
  }
  std::vector<int64_t> starts_that_reach(const Span& span) const {
    std::vector<int64_t> found = starts;
    std::erase_if(found, [&](int64_t start) { return start >= span.end || start + window <= span.begin; });
    return found;
  }

  int64_t length;
  int64_t window;
  std::vector<int64_t> starts;
  at::Tensor weights;
  at::Tensor totals;  // The weights are a product over the axes, and so is their sum.
};

/// What two boxes share, in the coordinates of the first and of the second.
std::pair<VoxelBox, VoxelBox> overlap_of(const VoxelBox& first, const VoxelBox& second) {
  std::pair<VoxelBox, VoxelBox> shared;
  for (size_t axis = 0; axis < 3; ++axis) {
    const int64_t begin = std::max(first.corner[axis], second.corner[axis]);
    shared.first.corner[axis] = begin - first.corner[axis];
    shared.second.corner[axis] = begin - second.corner[axis];
    shared.first.size[axis] = shared.second.size[axis] =
        std::min(first.corner[axis] + first.size[axis], second.corner[axis] + second.size[axis]) - begin;
  }
  return shared;
}

/// Cuts the volume into columns along z, and moves down each while it holds the sums of one layer of windows.
class Slider {
 public:
  Slider(std::span<Network* const> models, const at::Tensor& image, const SlidingWindow& window)
      : models_(models),
        image_(image),
        window_(window),
        options_(models.front()->options()),
        axes_{Axis(image.size(1), window.patch[0], options_), Axis(image.size(2), window.patch[1], options_),
              Axis(image.size(3), window.patch[2], options_)},
        flips_(window.mirror ? 8 : 1),
        weights_(outer({axes_[0].weights, axes_[1].weights, axes_[2].weights}) / (flips_ * std::ssize(models))),
        depth_(std::min(window.patch[0] + 1, image.size(1))) {
    choose_columns();
  }

  void run(const std::function<void(const LogitBlock&)>& take) {
    for (int64_t y = 0; y < parts_[1]; ++y) {
      for (int64_t x = 0; x < parts_[2]; ++x) run_column({0, y, x}, take);
    }
  }

 private:
  void choose_columns() {
    const auto side = [&](size_t axis) { return divide_up(axes_[axis].length, parts_[axis]); };
    const auto bytes = [&] {
      return static_cast<double>(window_.outputs * depth_ * (side(1) + 1) * (side(2) + 1) * weights_.element_size());
    };
    // Much thinner columns would save little beside one window's own logits, at a great cost.
    const auto can_be_cut = [&](size_t axis) { return 2 * side(axis) > window_.patch[axis] && side(axis) > 1; };
    while (bytes() > window_.most_bytes && (can_be_cut(1) || can_be_cut(2)))
      ++parts_[can_be_cut(1) && (side(1) >= side(2) || !can_be_cut(2)) ? 1 : 2];
    passes_ = std::ssize(axes_[0].starts) * flips_ * std::ssize(models_);
    for (size_t axis = 1; axis < 3; ++axis) {
      int64_t windows = 0;
      for (int64_t i = 0; i < parts_[axis]; ++i)
        windows += std::ssize(axes_[axis].starts_that_reach(axes_[axis].part(i, parts_[axis])));
      passes_ *= windows;
    }
  }

  /// The sum over models and flips.
  at::Tensor predict(const VoxelBox& box) {
    const at::Tensor input = at::zeros({1, image_.size(0), box.size[0], box.size[1], box.size[2]}, options_);
    const auto [in_window, in_image] = overlap_of(box, {{}, extent_of(image_)});
    part_of(input[0], in_window).copy_(part_of(image_, in_image));
    at::Tensor sum;
    for (int flip = 0; flip < flips_; ++flip) {
      std::vector<int64_t> axes;
      for (int axis = 0; axis < 3; ++axis) {
        if ((flip >> axis & 1) != 0) axes.push_back(axis - 3);
      }
      const auto flipped = [&](const at::Tensor& values) { return axes.empty() ? values : values.flip(axes); };
      for (const Network* model : models_) {
        report_long_work(static_cast<double>(passes_done_++) / static_cast<double>(passes_));
        const at::Tensor logits = flipped(model->forward(flipped(input), 1)[0].squeeze(1));
        sum = sum.defined() ? sum + logits : logits;
      }
    }
    return sum;
  }

  void add_window(const VoxelBox& box, const VoxelBox& held, const at::Tensor& sums) {
    const auto [in_window, in_sums] = overlap_of(box, held);
    const at::Tensor logits = part_of(predict(box), in_window);
    const at::Tensor weights = part_of(weights_, in_window);
    const at::Tensor target = part_of(sums, in_sums);
    for (int64_t output = 0; output < window_.outputs; ++output) target[output].add_(logits[output] * weights);
  }

  void run_column(const Extent& number, const std::function<void(const LogitBlock&)>& take) {
    const Span rows = axes_[1].part(number[1], parts_[1]);
    const Span columns = axes_[2].part(number[2], parts_[2]);
    const auto own_size = [&](size_t axis, const Span& span) {
      return span.size() - (number[axis] + 1 < parts_[axis] ? 1 : 0);
    };
    const at::Tensor sums = at::zeros({window_.outputs, depth_, rows.size(), columns.size()}, options_);
    VoxelBox held{{0, rows.begin, columns.begin}, extent_of(sums)};
    const std::vector<int64_t>& layers = axes_[0].starts;
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      for (const int64_t y : axes_[1].starts_that_reach(rows)) {
        for (const int64_t x : axes_[2].starts_that_reach(columns))
          add_window({{layers[layer], y, x}, window_.patch}, held, sums);
      }
      // The last finished slice stays, as the further voxel of this block and the first own one of the next.
      const int64_t slices = (layer + 1 < layers.size() ? layers[layer + 1] - 1 : axes_[0].length) - held.corner[0];
      hand_over(sums, {held.corner, {slices, own_size(1, rows), own_size(2, columns)}}, take);
      if (slices == 0 || layer + 1 == layers.size()) continue;
      for (int64_t z = 0; z + slices < depth_; ++z) sums.select(1, z).copy_(sums.select(1, z + slices));
      sums.slice(1, depth_ - slices).zero_();
      held.corner[0] += slices;
    }
  }

  /// In thin blocks, because whoever takes one makes several temporaries of its size.
  void hand_over(const at::Tensor& sums, const VoxelBox& own,
                 const std::function<void(const LogitBlock&)>& take) const {
    constexpr int64_t kValuesInBlock = 16 << 20;
    const int64_t thickness = std::max<int64_t>(1, kValuesInBlock / sums.select(1, 0).numel());
    for (int64_t first = 0; first < own.size[0]; first += thickness) {
      const VoxelBox box{{own.corner[0] + first, own.corner[1], own.corner[2]},
                         {std::min(thickness, own.size[0] - first), own.size[1], own.size[2]}};
      const at::Tensor part = sums.narrow(1, first, std::min(box.size[0] + 1, axes_[0].length - box.corner[0]));
      std::array<at::Tensor, 3> totals;
      for (int axis = 0; axis < 3; ++axis)
        totals[axis] = axes_[axis].totals.narrow(0, box.corner[axis], part.size(axis + 1));
      take({box, part / outer(totals)});
      report_long_work(static_cast<double>(passes_done_) / static_cast<double>(passes_));
    }
  }

  std::span<Network* const> models_;
  const at::Tensor& image_;
  const SlidingWindow& window_;
  at::TensorOptions options_;
  std::array<Axis, 3> axes_;
  int flips_;
  at::Tensor weights_;
  int64_t depth_;
  Extent parts_{1, 1, 1};
  int64_t passes_ = 0;
  int64_t passes_done_ = 0;
};

}  // namespace

std::vector<int64_t> window_starts(int64_t length, int64_t window) {
  const int64_t gaps = divide_up(2 * (length - window), window);
  std::vector<int64_t> starts{0};
  for (int64_t i = 1; i <= gaps; ++i)
    starts.push_back(std::llrint(static_cast<double>(i * (length - window)) / static_cast<double>(gaps)));
  return starts;
}

void slide_window_in_blocks(std::span<Network* const> models, const at::Tensor& image, const SlidingWindow& window,
                            const std::function<void(const LogitBlock&)>& take) {
  Slider(models, image, window).run(take);
}

at::Tensor slide_window(std::span<Network* const> models, const at::Tensor& image, const Extent& patch, bool mirror) {
  const at::TensorOptions options = models.front()->options();
  const int64_t outputs =
      models.front()->forward(at::zeros({1, image.size(0), patch[0], patch[1], patch[2]}, options), 1)[0].size(0);
  at::Tensor logits = at::empty({outputs, image.size(1), image.size(2), image.size(3)}, options);
  slide_window_in_blocks(models, image, {patch, outputs, mirror},
                         [&](const LogitBlock& block) { part_of(logits, block.own).copy_(block.own_logits()); });
  return logits;
}

// At the positions of PyTorch's interpolate() with align_corners=False. A new voxel belongs to the block that owns the
// lower of its two old neighbours.
LogitBlock resample_block(const LogitBlock& block, const Extent& from, const Extent& to) {
  LogitBlock result = block;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t first = block.own.corner[axis];
    if (from[axis] == to[axis]) {
      result.logits = result.logits.narrow(axis + 1, 0, block.own.size[axis]);
      continue;
    }
    std::vector<int64_t> lower;
    std::vector<double> fractions;
    for (int64_t i = 0; i < to[axis]; ++i) {
      const double place = std::max(
          0.0, (static_cast<double>(i) + 0.5) * static_cast<double>(from[axis]) / static_cast<double>(to[axis]) - 0.5);
      const auto below = static_cast<int64_t>(place);
      if (below < first || below >= first + block.own.size[axis]) continue;
      if (lower.empty()) result.own.corner[axis] = i;
      lower.push_back(below - first);
      fractions.push_back(place - static_cast<double>(below));
    }
    result.own.size[axis] = std::ssize(lower);
    const at::Tensor indices = at::tensor(lower, at::kLong).to(block.logits.device());
    Shape along(4, 1);
    along[axis + 1] = std::ssize(lower);
    result.logits =
        at::lerp(result.logits.index_select(axis + 1, indices),
                 result.logits.index_select(axis + 1, (indices + 1).clamp_max_(block.logits.size(axis + 1) - 1)),
                 at::tensor(fractions, at::kDouble).to(block.logits.options()).view(along));
  }
  return result;
}

void label_block(const LogitBlock& block, const Targets& targets, const VoxelBox& crop, const at::Tensor& labels) {
  part_of(part_of(labels, crop), block.own)
      .copy_(targets.decode([&](int64_t output) { return block.logits[output]; }).cpu());
}

at::Tensor label_scan(const at::Tensor& logits, const Targets& targets, const VoxelBox& crop, const Extent& size) {
  at::Tensor labels = at::zeros(size, at::kChar);
  part_of(labels, crop).copy_(targets.decode([&](int64_t output) { return on_own_grid(logits, output, crop); }).cpu());
  return labels;
}

}  // namespace lockstep::volume
