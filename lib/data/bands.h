#pragma once

// The statistics of each band of images at full depth, and the standardisation that uses them.

#include <ATen/core/Tensor.h>

#include "lib/data/depth.h"

namespace lockstep {

/// The survey that computes the attributes "band_mean" and "band_std" from a record's first field, [H, W, bands].
/// Missing values are left out.
Survey band_survey(int64_t bands, const Depth& depth);

/// The least standard deviation that a band is divided by, so that a nearly constant band is not blown up.
inline double least_deviation(const Depth& depth) { return depth.type == DType::float32 ? 1e-30 : 1; }

/// Checks data.mean and data.std against the measured standard deviations of images at full depth. Values that were
/// meant for 8-bit images, whose white is `eight_bit_white` in these settings, are converted if the depth says how.
void fit_to_full_depth(std::vector<double>& mean, std::vector<double>& deviation,
                       const std::vector<double>& measured_deviation, const Depth& depth, double eight_bit_white);

/// Converts stored pixels [H, W, bands] to float32, with NaN for missing values.
at::Tensor values_of_pixels(const Array& pixels, const Depth& depth);

/// Returns (values - mean) / deviation for float32 [..., bands], with 0 for missing values. `mean` and `deviation` have
/// one value, or one for each band.
at::Tensor standardise(const at::Tensor& values, const std::vector<double>& mean, const std::vector<double>& deviation);

/// Draws the first three bands of standardised values [H, W, bands], or else the first one, in RGB.
Image draw_standardised(const at::Tensor& values);
/// Draws stored pixels of any depth in the same way, with the data set's statistics.
Image draw_pixels(const Array& pixels, const Description& description);

}  // namespace lockstep
