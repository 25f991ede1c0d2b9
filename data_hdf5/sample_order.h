#pragma once

#include <cstdint>

#include "lib/core/random.h"

namespace lockstep {

/// Maps each position of an epoch to a sample. It is a pure function that needs no memory and does not depend on ranks,
/// workers or shards. Blocks of consecutive samples are shuffled, and then the samples within each window of blocks.
/// This keeps reads close together on disk, and batches are still well mixed because packing also shuffles.
class SampleOrder {
 public:
  static constexpr int64_t kBlockSamples = 256;
  static constexpr int64_t kWindowBlocks = 64;

  SampleOrder(int64_t samples, int64_t seed) : samples_(samples), seed_(seed) {}

  /// Samples without replacement: positions 0 to samples - 1 give every sample once.
  int64_t shuffled(int64_t epoch, int64_t position) const;

  /// Samples with replacement: every position gets an independent uniform draw.
  int64_t with_replacement(int64_t epoch, int64_t position) const;

  /// Returns the key that seeds all random choices, such as augmentation, for the sample at this position.
  Key key(int64_t epoch, int64_t position) const;

 private:
  int64_t samples_;
  int64_t seed_;
};

}  // namespace lockstep
