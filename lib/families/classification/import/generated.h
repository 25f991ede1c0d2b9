#pragma once

#include <memory>
#include <optional>

#include "lib/core/random.h"
#include "lib/core/schema.h"
#include "lib/data/importer.h"

namespace lockstep::classification {

struct GeneratorSettings {
  int64_t samples = 4096;
  int64_t val_samples = 512;
  std::optional<int64_t> classes;
  std::optional<int64_t> size;
  std::optional<int64_t> channels;
  int64_t seed = 0;

  void declare(Schema& schema);
};

struct GeneratedSplit {
  int64_t samples = 0;
  int64_t classes = 0;
  int64_t side = 0;
  int64_t channels = 0;
  Key key = 0;
};

/// Generates noisy plaid patterns with random phases. The class decides the two frequencies and a tint, so flipping an
/// image keeps its class.
std::unique_ptr<Items> generate_images(const GeneratedSplit& split);

}  // namespace lockstep::classification
