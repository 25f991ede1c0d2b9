#pragma once

#include <cstdint>

#include "lib/core/random.h"

namespace lockstep {

/// Which sample stands at each position of an epoch: a pure function that knows nothing of ranks, workers or
/// shards, and needs no memory. Blocks of consecutive samples are shuffled, and then the samples within each window
/// of blocks. Reads thus stay near each other, and since packing shuffles too, every batch is mixed.
class SampleOrder {
 public:
  static constexpr int64_t kBlockSamples = 256;
  static constexpr int64_t kWindowBlocks = 64;

  SampleOrder(int64_t samples, int64_t seed) : samples_(samples), seed_(seed) {}

  /// Positions 0 to samples - 1 give every sample once.
  int64_t shuffled(int64_t epoch, int64_t position) const;

  /// An independent uniform draw for any position.
  int64_t with_replacement(int64_t epoch, int64_t position) const;

  /// For all that is random about the sample drawn there.
  Key key(int64_t epoch, int64_t position) const;

 private:
  int64_t samples_;
  int64_t seed_;
};

}  // namespace lockstep
