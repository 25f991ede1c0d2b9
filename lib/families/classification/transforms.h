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
  bool trivial_augment = false;
  std::vector<int64_t> rand_augment;
  /// Progressive resizing: random_resized_crop grows from this size, during the part of the run that `growth` gives.
  std::optional<int64_t> start_size;
  std::vector<double> growth = {0.5, 0.8};

  /// Declares the settings that involve no randomness, resize and center_crop, under `section`.
  void declare_fixed(Schema& schema, const std::string& section);
  void declare_random(Schema& schema, const std::string& section);
  void check(const std::string& section) const;

  /// The transforms with the crop size that applies at this Draw::progress.
  Transforms at_progress(double progress) const;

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
