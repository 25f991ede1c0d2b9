#pragma once

#include <ATen/core/Tensor.h>

#include <span>

namespace lockstep::ops {

/// Converts uint8 [N, H, W, C] to (pixels / 255 - mean) / deviation of `type`, as [N, C, H, W] in channels-last layout.
/// `mean` and `deviation` (the standard deviation) have one value, or one for each channel.
at::Tensor normalise_pixels(const at::Tensor& pixels, std::span<const double> mean, std::span<const double> deviation,
                            at::ScalarType type);

}  // namespace lockstep::ops
