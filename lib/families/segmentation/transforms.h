#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <functional>
#include <vector>

#include "data_hdf5/reader.h"
#include "lib/core/random.h"
#include "lib/core/schema.h"
#include "lib/formats/image.h"

namespace lockstep::segmentation {

struct Scene {
  Image image;
  Image mask;
};

/// A scene at full depth. `values` is standardised float32 [H, W, bands], with only the bands that the model receives.
struct DeepScene {
  at::Tensor values;
  Image mask;
};

/// Turns stored pixels into such values.
using Standardiser = std::function<at::Tensor(const Array& pixels)>;

/// Maps a stored label to the label that training uses.
using LabelMap = std::array<uint8_t, 256>;

Scene read_scene(const StoredSample& stored, const Box& box, const LabelMap& labels);
DeepScene read_scene(const StoredSample& stored, const LabelMap& labels, const Standardiser& standardise);
Box whole_box(const StoredSample& stored);

/// Keeps only `bands`, which are numbered from 1.
Image select_bands(Image image, const std::vector<int64_t>& bands);

/// The training augmentations. The crop, at its random scale, comes first, and the others follow in this order.
struct Transforms {
  int64_t crop = 512;
  double largest_class = 0.75;
  double rotate = 0;
  std::vector<double> rotate_degrees = {90, 270};
  bool flip = false;
  bool photometric = false;
  std::vector<double> scale;
  double rare_class_crops = 0;

  void declare(Schema& schema);
  void check() const;

  /// Returns an augmented crop with all bands and sides of at most `crop` pixels. It reads only the part that it crops.
  Scene apply(const StoredSample& stored, const LabelMap& labels, Key key) const;
  /// Does the same for images at full depth.
  DeepScene apply(const StoredSample& stored, const LabelMap& labels, Key key, const Standardiser& standardise) const;

 private:
  /// Draws the crop's scale and position. Returns its box in the stored image, and that part of the mask, scaled.
  std::pair<Box, Image> choose_crop(const StoredSample& stored, const LabelMap& labels, Random& random) const;
};

}  // namespace lockstep::segmentation
