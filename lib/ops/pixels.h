#pragma once

#include <ATen/core/Tensor.h>

#include <span>

namespace lockstep::ops {

/// uint8 [N, H, W, C] -> (pixels / 255 - mean) / deviation as `type`, [N, C, H, W] with channels innermost.
/// `mean` and `deviation` have one value, or one for each channel.
at::Tensor normalise_pixels(const at::Tensor& pixels, std::span<const double> mean, std::span<const double> deviation,
                            at::ScalarType type);

}  // namespace lockstep::ops
