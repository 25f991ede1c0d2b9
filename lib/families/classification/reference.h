#pragma once

#include "lib/family/translation.h"

namespace lockstep::classification {

/// Translates a YAML file of AIChipBenchmark's imagenet_example. Returns nothing if the file lacks its key `net.arch`.
std::optional<Translation> translate_reference(const Config& file, int ranks);

}  // namespace lockstep::classification
