#pragma once

#include "lib/core/random.h"
#include "lib/core/schema.h"
#include "lib/data/importer.h"

namespace lockstep::points {

struct GeneratorSettings {
  int64_t samples = 256;
  int64_t val_samples = 16;
  std::optional<int64_t> points;
  int64_t seed = 0;

  void declare(Schema& schema);
};

struct GeneratedSplit {
  int64_t samples = 0;
  int64_t input_points = 0;
  int64_t target_points = 0;
  Key key = 0;
};

/// Generates ellipsoids, rings and double cones of random proportions.
std::unique_ptr<Items> generate_shapes(const GeneratedSplit& split);

}  // namespace lockstep::points
