#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "data_hdf5/record.h"
#include "lib/core/random.h"
#include "lib/core/schema.h"
#include "lib/imaging/resample.h"

namespace lockstep::classification {

/// The steps that are set run in this order, with torchvision's definitions.
struct Transforms {
  std::optional<int64_t> random_resized_crop;
  std::vector<double> crop_area = {0.08, 1};
  std::vector<double> crop_ratio = {3.0 / 4, 4.0 / 3};
  std::optional<int64_t> resize;
  std::optional<int64_t> random_crop;
  int64_t pad = 0;
  std::vector<int64_t> center_crop;
  bool flip = false;
  std::vector<double> color_jitter;

  /// Declares the settings that involve no randomness, resize and center_crop, under `section`.
  void declare_fixed(Schema& schema, const std::string& section);
  void declare_random(Schema& schema, const std::string& section);
  void check(const std::string& section) const;

  /// Draws the crops, resizing and flip for an image of this size, and combines them into one view.
  View choose_view(Size source, Random& random) const;

  /// `stored` is a JPEG or PNG file, [bytes], or pixels, [H, W, channels]. With `may_shrink`, a JPEG is decoded at
  /// the smallest scale that still has the result's resolution, and is
  /// rounded only once, which is faster and differs slightly from Pillow.
  Image apply(Array stored, int channels, Key key, bool may_shrink) const;
  /// Does the same for standardised values [H, W, channels] of full depth. Padding is 0, the data's mean. Colour jitter
  /// changes the brightness, in standard deviations, and the contrast.
  at::Tensor apply(const at::Tensor& values, Key key) const;
};

}  // namespace lockstep::classification
