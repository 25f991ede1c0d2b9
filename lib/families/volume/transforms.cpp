#include "lib/families/volume/transforms.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/core/error.h"

namespace lockstep::volume {
namespace {

using Matrix = std::array<std::array<double, 3>, 3>;
constexpr Matrix kIdentity{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

bool happens(const Step& step, Random& random) { return !step.empty() && random.chance(step[0]); }
double draw_evenly(const Step& step, Random& random) { return random.uniform(step[1], step[2]); }

/// Draws a factor that is below 1 as often as above 1, if the range includes both.
double draw_factor(const Step& step, Random& random) {
  if (step[1] >= 1 || step[2] <= 1) return draw_evenly(step, random);
  return random.chance(0.5) ? random.uniform(step[1], 1) : random.uniform(1, step[2]);
}

/// Multiplies from the right by the rotation about `axis`.
void turn(Matrix& rows, int axis, double degrees) {
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  for (auto& row : rows) {
    const double first = row[(axis + 1) % 3];
    const double second = row[(axis + 2) % 3];
    row[(axis + 1) % 3] = cosine * first + sine * second;
    row[(axis + 2) % 3] = cosine * second - sine * first;
  }
}

VoxelBox place_patch(const StoredSample& stored, const Extent& patch, bool wants_foreground, Random& random) {
  const Extent size = stored_size(stored);
  const std::optional<Extent> voxel = wants_foreground ? draw_foreground(stored, random) : std::nullopt;
  VoxelBox box{{}, patch};
  for (size_t axis = 0; axis < 3; ++axis) {
    const int64_t overhang = divide_up(std::max<int64_t>(0, patch[axis] - size[axis]), 2);
    box.corner[axis] = voxel ? std::max(-overhang, (*voxel)[axis] - patch[axis] / 2)
                             : random.below(size[axis] + 2 * overhang - patch[axis] + 1) - overhang;
  }
  return box;
}

Patch warp(const StoredSample& stored, const VoxelBox& box, const Matrix& steps) {
  constexpr int64_t kMargin = AxisFilter::kSplineReach;
  const Extent whole = stored_size(stored);
  VoxelBox source;
  VoxelGrid grid{{}, steps};
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto half = [&](size_t along) { return static_cast<double>(box.size[along] - 1) / 2; };
    const double centre = static_cast<double>(box.corner[axis]) + half(axis);
    double reach = 0;
    grid.origin[axis] = centre;
    for (size_t along = 0; along < 3; ++along) {
      reach += std::abs(steps[along][axis]) * half(along);
      grid.origin[axis] -= steps[along][axis] * half(along);
    }
    source.corner[axis] = std::max<int64_t>(0, std::llround(centre - reach)) - kMargin;
    source.size[axis] =
        std::min<int64_t>(whole[axis], std::llround(centre + reach) + 1) + kMargin - source.corner[axis];
    grid.origin[axis] -= static_cast<double>(source.corner[axis]);
  }

  const Patch around = read_patch(stored, source);
  const auto [z, y, x] = box.size;
  Patch patch{at::empty({around.image.size(0), z, y, x}, at::kFloat), at::empty(box.size, at::kChar)};
  const auto coefficients = [&](size_t axis) { return AxisFilter::spline_coefficients(source.size[axis]); };
  const std::array filters{coefficients(0), coefficients(1), coefficients(2)};
  for (int64_t i = 0; i < around.image.size(0); ++i) {
    auto* const values = around.image[i].data_ptr<float>();
    filter_volume(values, filters, values);
    warp_spline({values, source.size}, grid, voxels_of<float>(patch.image[i]));
  }
  warp_labels(voxels_of<const int8_t>(around.labels), grid, voxels_of<int8_t>(patch.labels));
  return patch;
}

/// By rows and then in float64, which is quick and the same on any number of threads.
double mean_of(const at::Tensor& channel) {
  return channel.sum(2).to(at::kDouble).sum(1).sum().item<double>() / static_cast<double>(channel.numel());
}

std::pair<double, double> mean_and_deviation(const at::Tensor& channel) {
  const double mean = mean_of(channel);
  return {mean, std::sqrt(mean_of((channel - mean).square_()))};
}

std::pair<double, double> range_of(const at::Tensor& channel) {
  const auto [least, most] = channel.aminmax();
  return {least.item<double>(), most.item<double>()};
}

void apply_gamma(const at::Tensor& channel, double power) {
  const auto [mean, deviation] = mean_and_deviation(channel);
  const auto [least, most] = range_of(channel);
  // Mapping back to the range would be undone by what follows. Zero would send log() down a slow path.
  channel.sub_(least).div_(most - least + 1e-7).clamp_min_(1e-20).log_().mul_(power).clamp_min_(-80).exp_();
  const auto [new_mean, new_deviation] = mean_and_deviation(channel);
  channel.sub_(new_mean).mul_(deviation / (new_deviation + 1e-8)).add_(mean);
}

void lower_resolution(const at::Tensor& channel, double factor, bool is_planar) {
  const Extent size = extent_of(channel);
  Extent small = size;
  for (size_t axis = is_planar ? 1 : 0; axis < 3; ++axis)
    small[axis] = std::max<int64_t>(1, std::llrint(static_cast<double>(size[axis]) * factor));
  const auto shrink = [&](size_t axis) { return AxisFilter::nearest(size[axis], small[axis]); };
  const at::Tensor shrunk = at::empty(small, at::kFloat);
  filter_volume(channel.const_data_ptr<float>(), {shrink(0), shrink(1), shrink(2)}, shrunk.data_ptr<float>());
  channel.copy_(resize_channel(shrunk, size, std::nullopt));
}

}  // namespace

void Transforms::declare(Schema& schema) {
  schema
      .add("data.patch", patch,
           "Size of the training patches and of the sliding window in voxels, as [z, y, x] except that the axis with "
           "the coarsest spacing comes first; unset means the size that trainer pack proposed")
      .length(3)
      .within(1, 1024);
  schema
      .add("data.train.foreground", foreground,
           "Fraction of each global batch whose patches are centred on a foreground voxel")
      .within(0, 1);
  schema.add("data.train.augment", augment,
             "Apply augmentation; false turns off all random changes of geometry and intensity, including mirroring");
  const auto add = [&](const char* name, Step& step, const char* meaning, double least, double most) {
    schema.add(fmt::format("data.train.{}", name), step, meaning).length(3).within(least, most);
  };
  add("rotate", rotate,
      "Random rotation about each axis, as [probability, minimum, maximum angle in degrees]; a flat data.patch, with a "
      "side over 3 times its first, rotates about its first axis only; unset means [0.2, -30, 30], or [0.2, -180, 180] "
      "for a flat patch",
      -360, 360);
  add("scale", scale, "Random scaling, as [probability, minimum, maximum factor]; a factor above 1 shrinks the anatomy",
      0, 4);
  add("noise", noise, "Gaussian noise, as [probability, minimum, maximum standard deviation]", 0, 1e3);
  add("blur", blur,
      "Gaussian blur of a random half of the channels, as [probability, minimum, maximum sigma in voxels]", 0, 20);
  add("brightness", brightness, "Random brightness, as [probability, minimum, maximum factor on the intensities]", 0,
      1e3);
  add("contrast", contrast, "Random contrast, as [probability, minimum, maximum factor on the distance from the mean]",
      0, 1e3);
  add("low_resolution", low_resolution,
      "Simulated low resolution of a random half of the channels, as [probability, minimum, maximum fraction of the "
      "resolution that is kept]",
      0, 1);
  add("inverted_gamma", inverted_gamma,
      "Gamma correction of the negated image, as [probability, minimum, maximum exponent]", 0, 100);
  add("gamma", gamma, "Gamma correction, as [probability, minimum, maximum exponent]", 0, 100);
  schema.add("data.train.mirror", mirror, "Flip each training patch along each axis with probability 0.5");
}

void Transforms::resolve() {
  if (rotate.empty()) rotate = is_planar() ? Step{0.2, -180, 180} : Step{0.2, -30, 30};
  Schema steps;
  declare(steps);
  for (const Setting& setting : steps.settings()) {
    const Json step = setting.value();
    if (setting.key() != "data.patch" && step.size() == 3 && (step[0] < 0 || step[0] > 1 || step[1] > step[2]))
      bad_input("{} is {}, but must be [probability from 0 to 1, minimum, maximum]", setting.key(), to_text(step));
  }
}

bool Transforms::is_planar() const { return std::ranges::max(patch) > 3 * patch.at(0); }

Patch Transforms::cut_and_warp(const StoredSample& stored, const VoxelBox& box, Random& random) const {
  Matrix steps = kIdentity;
  if (happens(rotate, random)) {
    for (int axis = 0; axis < (is_planar() ? 1 : 3); ++axis) turn(steps, axis, draw_evenly(rotate, random));
  }
  if (happens(scale, random)) {
    const double factor = draw_factor(scale, random);
    for (size_t along = is_planar() ? 1 : 0; along < 3; ++along) {
      for (double& step : steps[along]) step *= factor;
    }
  }
  return steps == kIdentity ? read_patch(stored, box) : warp(stored, box, steps);
}

void Transforms::change_intensities(const at::Tensor& image, Random& random) const {
  const auto maybe = [&, channels = image.unbind()](const Step& step, double share, const auto& change) {
    if (!happens(step, random)) return;
    for (const at::Tensor& channel : channels) {
      if (random.chance(share)) change(channel);
    }
  };
  if (happens(noise, random)) {
    const double deviation = draw_evenly(noise, random);
    image.add_(at::empty_like(image).normal_(0, 1, at::detail::createCPUGenerator(random.bits())), deviation);
  }
  maybe(blur, 0.5, [&](const at::Tensor& channel) {
    const auto along = [&, sigma = draw_evenly(blur, random)](int axis) {
      return AxisFilter::gaussian(channel.size(axis), sigma);
    };
    filter_volume(channel.const_data_ptr<float>(), {along(0), along(1), along(2)}, channel.data_ptr<float>());
  });
  maybe(brightness, 1, [&](const at::Tensor& channel) { channel.mul_(draw_evenly(brightness, random)); });
  maybe(contrast, 1, [&](const at::Tensor& channel) {
    const double mean = mean_of(channel);
    const auto [least, most] = range_of(channel);
    channel.sub_(mean).mul_(draw_factor(contrast, random)).add_(mean).clamp_(least, most);
  });
  maybe(low_resolution, 0.5, [&](const at::Tensor& channel) {
    lower_resolution(channel, draw_evenly(low_resolution, random), is_planar());
  });
  maybe(inverted_gamma, 1, [&](const at::Tensor& channel) {
    apply_gamma(channel.neg_(), draw_factor(inverted_gamma, random));
    channel.neg_();
  });
  maybe(gamma, 1, [&](const at::Tensor& channel) { apply_gamma(channel, draw_factor(gamma, random)); });
}

Patch Transforms::for_training(const StoredSample& stored, const Draw& draw, const Plan& plan) const {
  Random random(draw.key);
  const bool is_forced = draw.slot >= std::llrint(static_cast<double>(draw.global_batch) * (1 - foreground));
  const VoxelBox box = place_patch(stored, patch_size(), is_forced, random);
  Patch cut = augment ? cut_and_warp(stored, box, random) : read_patch(stored, box);
  if (augment) {
    change_intensities(cut.image, random);
    for (int64_t i = 0; plan.masked && i < cut.image.size(0); ++i) {
      if (plan.channels.at(i).scheme() == Channel::Scheme::z_score)
        cut.image[i].masked_fill_(cut.labels == kOutside, 0);
    }
    std::vector<int64_t> axes;
    for (const int64_t axis : {-3, -2, -1}) {
      if (mirror && random.chance(0.5)) axes.push_back(axis);
    }
    if (!axes.empty()) cut = {cut.image.flip(axes), cut.labels.flip(axes)};
  }
  cut.labels.clamp_min_(0);
  return cut;
}

Patch Transforms::for_validation(const StoredSample& stored, Key key) const {
  Random random(key);
  Patch cut = read_patch(stored, place_patch(stored, patch_size(), /*wants_foreground=*/true, random));
  cut.labels.clamp_min_(0);
  return cut;
}

}  // namespace lockstep::volume
