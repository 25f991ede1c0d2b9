#pragma once

#include "lib/core/schema.h"
#include "lib/data/importer.h"

namespace lockstep::forecasting {

struct GeneratorSettings {
  int64_t samples = 256;
  int64_t val_samples = 32;
  int64_t roads = 6;
  int64_t seed = 0;

  void declare(Schema& schema);
};

/// Generates cars on two-lane roads. The agent's road bends just ahead of it, to a side that only the lanes reveal.
std::unique_ptr<Items> generate_scenes(const GeneratorSettings& settings, bool training);

}  // namespace lockstep::forecasting
