#include "lib/families/volume/preprocess.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"

namespace lockstep::volume {
namespace {

at::Tensor has_signal(const at::Tensor& image) { return image.ne(0).any(0).contiguous(); }

/// Marks the background that has no signal and is joined to the edge. What a signal encloses is inside.
void mark_outside(const at::Tensor& image, const at::Tensor& labels) {
  // With a rim that is open, so that the fill needs one start, and another that is closed, so that it needs no bounds.
  const at::Tensor closed =
      at::constant_pad_nd(at::constant_pad_nd(has_signal(image), {1, 1, 1, 1, 1, 1}, 0), {1, 1, 1, 1, 1, 1}, 1)
          .to(at::kByte);
  constexpr uint8_t kReached = 2;
  auto* const state = closed.data_ptr<uint8_t>();
  const std::array steps{closed.stride(0), closed.stride(1), int64_t{1}};
  for (std::vector<int64_t> front{steps[0] + steps[1] + 1}, next; !front.empty(); front = std::exchange(next, {})) {
    for (const int64_t voxel : front) {
      for (const int64_t step : {steps[0], -steps[0], steps[1], -steps[1], steps[2], -steps[2]}) {
        if (state[voxel + step] != 0) continue;
        state[voxel + step] = kReached;
        next.push_back(voxel + step);
      }
    }
  }
  labels.masked_fill_((part_of(closed, {{2, 2, 2}, extent_of(labels)}) == kReached) & (labels == 0), kOutside);
}

// Plain loops in float64, so that the content hash does not depend on the instruction set.
void normalise(std::span<float> values, std::span<const int8_t> labels, const Channel& channel, bool masked) {
  const auto counts = [&](size_t i) { return !masked || labels[i] != kOutside; };
  const auto rescale = [&](double shift, double scale) {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = counts(i) ? static_cast<float>((values[i] - shift) / std::max(scale, 1e-8)) : 0;
  };
  switch (channel.scheme()) {
    case Channel::Scheme::none:
      return;
    case Channel::Scheme::rgb:
      return rescale(0, 255);
    case Channel::Scheme::unit_range: {
      const auto [least, most] = std::ranges::minmax(values);
      return rescale(least, double{most} - least);
    }
    case Channel::Scheme::ct:
      for (float& value : values) value = static_cast<float>(std::clamp<double>(value, channel.low, channel.high));
      return rescale(channel.mean, channel.deviation);
    case Channel::Scheme::z_score:
      const auto mean_of = [&](const auto& term) {
        double sum = 0;
        double count = 0;
        for (size_t i = 0; i < values.size(); ++i) {
          if (!counts(i)) continue;
          sum += term(double{values[i]});
          ++count;
        }
        return sum / std::max(count, 1.0);
      };
      const double mean = mean_of([](double value) { return value; });
      return rescale(mean, std::sqrt(mean_of([=](double value) { return (value - mean) * (value - mean); })));
  }
}

/// The axis across thick slices, between which a spline would invent detail.
std::optional<int> find_coarse_axis(const Spacing& from, const Spacing& to) {
  for (const Spacing& spacing : {from, to}) {
    const auto [finest, coarsest] = std::ranges::minmax(spacing);
    if (coarsest <= 3 * finest) continue;
    if (std::ranges::count(spacing, coarsest) > 1) break;
    return static_cast<int>(std::ranges::find(spacing, coarsest) - spacing.begin());
  }
  return std::nullopt;
}

}  // namespace

VoxelBox find_signal(const at::Tensor& image) {
  const at::Tensor signal = has_signal(image);
  VoxelBox box{{}, extent_of(image)};
  for (int axis = 0; axis < 3; ++axis) {
    const at::Tensor slices = signal.any(at::IntArrayRef{(axis + 1) % 3, (axis + 2) % 3}).nonzero();
    if (slices.numel() == 0) break;
    box.corner[axis] = slices.min().item<int64_t>();
    box.size[axis] = slices.max().item<int64_t>() + 1 - box.corner[axis];
  }
  return box;
}

Extent resampled_size(const Extent& size, const Spacing& from, const Spacing& to) {
  Extent resampled{};
  double voxels = 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    const double length = std::max(1.0, std::nearbyint(static_cast<double>(size[axis]) * from[axis] / to[axis]));
    voxels *= length;
    if (voxels >= 0x1p31) {
      bad_input(
          "resampling from voxels of {:g} x {:g} x {:g} mm to {:g} x {:g} x {:g} mm would give over 2^31 voxels; check "
          "the spacing in the file's header",
          from[0], from[1], from[2], to[0], to[1], to[2]);
    }
    resampled[axis] = static_cast<int64_t>(length);
  }
  return resampled;
}

Prepared prepare(const Scan& scan, const Plan& plan) {
  const VoxelBox box = find_signal(scan.image);
  Prepared out{.truth = scan.labels.permute(plan.axes).contiguous(),
               .crop = {plan.reorder(box.corner), plan.reorder(box.size)},
               .spacing = plan.reorder(scan.spacing)};
  const auto [z, y, x] = plan.axes;
  out.image = part_of(scan.image, box).permute({0, z + 1, y + 1, x + 1}).clone(at::MemoryFormat::Contiguous);
  out.labels = part_of(out.truth, out.crop).clone(at::MemoryFormat::Contiguous);
  mark_outside(out.image, out.labels);
  for (int64_t i = 0; const Channel& channel : plan.channels) {
    normalise(span_of<float>(out.image[i++]), span_of<const int8_t>(out.labels), channel,
              plan.masked && channel.scheme() == Channel::Scheme::z_score);
  }

  const Extent size = resampled_size(out.crop.size, out.spacing, plan.spacing);
  if (size == out.crop.size) return out;
  const std::optional<int> coarse_axis = find_coarse_axis(out.spacing, plan.spacing);
  std::vector<at::Tensor> channels = out.image.unbind();
  for (at::Tensor& channel : channels) channel = resize_channel(channel, size, coarse_axis);
  out.image = at::stack(channels);
  const at::Tensor cropped = std::exchange(out.labels, at::empty(size, at::kChar));
  resize_labels(voxels_of<const int8_t>(cropped), coarse_axis, voxels_of<int8_t>(out.labels));
  return out;
}

at::Tensor on_own_grid(const at::Tensor& logits, int64_t output, const VoxelBox& crop) {
  if (extent_of(logits) == crop.size) return logits[output];
  return at::upsample_trilinear3d(logits.narrow(0, output, 1).unsqueeze(0), crop.size, /*align_corners=*/false)[0][0];
}

}  // namespace lockstep::volume
