#include "lib/ops/pixels.h"

#include <ATen/ATen.h>

namespace lockstep::ops {

// The factors are repeated along a whole row: broadcast over three channels, ATen would not vectorise.
at::Tensor normalise_pixels(const at::Tensor& pixels, std::span<const double> mean, std::span<const double> deviation,
                            at::ScalarType type) {
  const size_t row = pixels.size(2) * pixels.size(3);
  std::vector<double> scale(row);
  std::vector<double> offset(row);
  for (size_t i = 0; i < row; ++i) {
    scale[i] = 1 / (255 * deviation[i % deviation.size()]);
    offset[i] = -mean[i % mean.size()] / deviation[i % deviation.size()];
  }
  const at::TensorOptions options = pixels.options().dtype(type);
  const at::Tensor rows = pixels.flatten(2).to(type).mul_(at::tensor(scale, options)).add_(at::tensor(offset, options));
  return rows.view(pixels.sizes()).permute({0, 3, 1, 2});
}

}  // namespace lockstep::ops
