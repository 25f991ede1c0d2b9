#include "lib/ops/pixels.h"

#include <ATen/ATen.h>

#include "lib/ops/constant.h"

namespace lockstep::ops {

at::Tensor normalise_pixels(const at::Tensor& pixels, std::span<const double> mean, std::span<const double> deviation,
                            at::ScalarType type) {
  std::vector<double> scales(pixels.size(3));
  std::vector<double> offsets(pixels.size(3));
  for (size_t i = 0; i < scales.size(); ++i) {
    scales[i] = 1 / (255 * deviation[i % deviation.size()]);
    offsets[i] = -mean[i % mean.size()] / deviation[i % deviation.size()];
  }
  const at::Tensor scale = constant(scales, pixels.options().dtype(type));
  const at::Tensor offset = constant(offsets, scale.options());
  if (!pixels.is_cpu()) return at::addcmul(offset, pixels, scale).permute({0, 3, 1, 2});

  // The factors are repeated along a whole row, because ATen would not vectorise a broadcast over three channels.
  const int64_t width = pixels.size(2);
  const at::Tensor rows = pixels.flatten(2).to(type).mul_(scale.repeat(width)).add_(offset.repeat(width));
  return rows.view(pixels.sizes()).permute({0, 3, 1, 2});
}

}  // namespace lockstep::ops
