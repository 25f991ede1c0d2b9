#pragma once

#include <array>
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

/// From a stored label to the one that is trained on.
using LabelMap = std::array<uint8_t, 256>;

Scene read_scene(const StoredSample& stored, const Box& box, const LabelMap& labels);
Box whole_box(const StoredSample& stored);

/// `bands` count from 1.
Image select_bands(Image image, const std::vector<int64_t>& bands);

/// The steps run in this order.
struct Transforms {
  int64_t crop = 512;
  double largest_class = 0.75;
  double rotate = 0;
  std::vector<double> rotate_degrees = {90, 270};
  bool flip = false;
  bool photometric = false;

  void declare(Schema& schema);
  void check() const;

  /// At most `crop` a side, with all the bands. Reads only what it needs.
  Scene apply(const StoredSample& stored, const LabelMap& labels, Key key) const;
};

}  // namespace lockstep::segmentation
