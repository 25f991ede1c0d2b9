#pragma once

#include <optional>

#include "lib/core/random.h"
#include "lib/core/schema.h"
#include "lib/data/importer.h"

namespace lockstep::segmentation {

struct GeneratorSettings {
  int64_t samples = 256;
  int64_t val_samples = 16;
  std::optional<int64_t> classes;
  std::optional<int64_t> size;
  int64_t bands = 3;
  int64_t seed = 0;

  void declare(Schema& schema);
};

struct GeneratedSplit {
  int64_t samples = 0;
  int64_t classes = 0;
  int side = 0;
  int bands = 0;
  Key key = 0;
};

/// Generates images of rectangles, each in its class's colour plus noise. One more rectangle has the ignored label.
std::unique_ptr<Items> generate_scenes(const GeneratedSplit& split);

}  // namespace lockstep::segmentation
