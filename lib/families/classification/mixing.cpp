#include "lib/families/classification/mixing.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace lockstep::classification {
namespace {

double draw_beta(double alpha, Random& random) {
  std::mt19937_64 engine(random.bits());
  std::gamma_distribution gamma(alpha);
  const double first = gamma(engine);
  const double sum = first + gamma(engine);
  return sum > 0 ? first / sum : 1;
}

Box choose_erased(Size image, Random& random) {
  constexpr int kTries = 10;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double area = random.uniform(0.02, 0.33) * image.width * image.height;
    const double ratio = std::exp(random.uniform(std::log(0.3), std::log(3.3)));
    const auto height = static_cast<int>(std::nearbyint(std::sqrt(area * ratio)));
    const auto width = static_cast<int>(std::nearbyint(std::sqrt(area / ratio)));
    if (width >= image.width || height >= image.height) continue;
    return {static_cast<int>(random.below(image.width - width + 1)),
            static_cast<int>(random.below(image.height - height + 1)), width, height};
  }
  return {};
}

/// A box around a random pixel, which covers `share` of the image before it is clipped to the image.
Box choose_pasted(Size image, double share, Random& random) {
  const auto around_random_centre = [&](int side) {
    const auto centre = static_cast<int>(random.below(side));
    const auto half = static_cast<int>(std::sqrt(share) / 2 * side);
    return std::pair(std::max(centre - half, 0), std::min(centre + half, side));
  };
  const auto [left, right] = around_random_centre(image.width);
  const auto [top, bottom] = around_random_centre(image.height);
  return {left, top, right - left, bottom - top};
}

at::Tensor to_tensor(std::span<const Box> boxes) {
  std::vector<int64_t> edges;
  for (const Box& box : boxes) edges.insert(edges.end(), {box.x, box.x + box.width, box.y, box.y + box.height});
  return at::tensor(edges).view({-1, 4});
}

/// Returns bool [boxes, 1, H, W].
at::Tensor is_inside(const at::Tensor& boxes, const at::Tensor& images) {
  const auto along = [&](int64_t first_edge, int64_t side) {
    const at::Tensor places = at::arange(side, boxes.options());
    return (places >= boxes.narrow(1, first_edge, 1)).logical_and(places < boxes.narrow(1, first_edge + 1, 1));
  };
  return along(2, images.size(2)).unsqueeze(2).logical_and(along(0, images.size(3)).unsqueeze(1)).unsqueeze(1);
}

}  // namespace

void Mixing::declare(Schema& schema) {
  schema
      .add("data.train.random_erasing", erase,
           "Probability that a random rectangle of a training image is set to the mean colour, as in torchvision's "
           "RandomErasing")
      .within(0, 1);
  schema
      .add("data.train.mixup", mixup,
           "Mixup: blend the images and labels within each micro-batch, by a share from the Beta distribution with "
           "this alpha, such as 0.2; 0 means none")
      .within(0, 100);
  schema
      .add("data.train.cutmix", cutmix,
           "CutMix: paste a rectangle between the images of each micro-batch, with an area from the Beta distribution "
           "with this alpha, such as 1; 0 means none; with mixup too, each micro-batch gets one of the two")
      .within(0, 100);
}

MixingDraw Mixing::draw(Size image, Key key) const {
  Random random(make_key(key, image.width, image.height));  // The crops and colours use the stream of `key` itself.
  MixingDraw drawn{.mixes = mixes()};
  if (erase > 0) drawn.erased = random.chance(erase) ? choose_erased(image, random) : Box();
  if (cutmix > 0 && (mixup == 0 || random.chance(0.5))) {
    drawn.pasted = choose_pasted(image, draw_beta(cutmix, random), random);
  } else if (mixup > 0) {
    drawn.blended = draw_beta(mixup, random);
  }
  return drawn;
}

void add_mixing(std::span<const MixingDraw> draws, Size image, Batch& batch) {
  const MixingDraw& first = draws.front();
  if (first.erased) {
    std::vector<Box> boxes(draws.size());
    std::ranges::transform(draws, boxes.begin(), [](const MixingDraw& drawn) { return drawn.erased.value_or(Box()); });
    batch.tensors["erased"] = to_tensor(boxes);
  }
  if (!first.mixes) return;
  const double covered = static_cast<double>(first.pasted.width) * first.pasted.height / image.width / image.height;
  batch.tensors["pasted"] = to_tensor({&first.pasted, 1});
  batch.tensors["mixed"] = at::tensor({first.blended, first.blended + covered}, at::kDouble);
}

at::Tensor mix_images(at::Tensor images, const Batch& batch) {
  if (batch.tensors.contains("erased")) images.masked_fill_(is_inside(batch["erased"], images), 0);
  if (!batch.tensors.contains("mixed")) return images;
  const at::Tensor shares = at::where(is_inside(batch["pasted"], images), 1, batch["mixed"][0].to(images.dtype()));
  return images.lerp_(images.movedim(1, -1).roll(1, 0).movedim(-1, 1), shares);
}

at::Tensor mix_targets(const at::Tensor& targets, const Batch& batch) {
  if (!batch.tensors.contains("mixed")) return targets;
  return targets.lerp(targets.roll(1, 0), batch["mixed"][1].to(targets.dtype()));
}

}  // namespace lockstep::classification
