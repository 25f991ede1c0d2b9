#pragma once

#include "lib/family/translation.h"

namespace lockstep::classification {

/// The YAML of AIChipBenchmark's imagenet_example, which is known by its `net.arch`.
std::optional<Translation> translate_reference(const Config& file, int ranks);

}  // namespace lockstep::classification
