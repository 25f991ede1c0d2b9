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

/// An ellipsoid for each label, each with a brightness of its own, in noise. `patch` may be empty.
std::unique_ptr<Items> generate_blobs(const GeneratorSettings& settings, const std::vector<int64_t>& patch,
                                      const std::string& split);

}  // namespace lockstep::volume
