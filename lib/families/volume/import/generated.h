#pragma once

#include "lib/core/schema.h"
#include "lib/data/importer.h"

namespace lockstep::volume {

struct GeneratorSettings {
  int64_t samples = 32;
  int64_t val_samples = 4;
  std::vector<int64_t> size;
  int64_t channels = 1;
  int64_t classes = 3;
  int64_t seed = 0;

  void declare(Schema& schema);
};

/// Generates noisy volumes with an ellipsoid for each label, each with its own brightness. `patch` may be empty.
std::unique_ptr<Items> generate_blobs(const GeneratorSettings& settings, const std::vector<int64_t>& patch,
                                      const std::string& split);

}  // namespace lockstep::volume
