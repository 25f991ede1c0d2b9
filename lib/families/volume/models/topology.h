#pragma once

// nnU-Net's rules for the shape of a U-Net, and for its patch and batch (Isensee et al., Nature Methods 2021).

#include <algorithm>

#include "lib/imaging/volume.h"

namespace lockstep::volume {

struct Widths {
  int64_t first = 32;
  int64_t most = 320;

  int64_t at(size_t stage) const { return std::min(most, first << stage); }
};

struct Topology {
  struct Stage {
    Extent stride;
    Extent kernel;
  };

  Topology(const Extent& wanted_patch, Spacing spacing);

  /// The product of the strides down to a stage.
  Extent reduction(size_t stage) const;
  /// Counts the output values of all layers for one sample, as an estimate of the memory that the sample needs.
  int64_t count_features(int64_t outputs) const;

  std::vector<Stage> stages;
  Extent patch;  ///< Rounded up to a multiple of the product of the strides.
};

struct Proposal {
  Extent patch;
  int64_t batch;
};

/// Proposes a patch and batch size for about 8 GB of GPU memory. `shape` is the median shape of the resampled cases.
Proposal propose_sizes(const std::array<double, 3>& shape, const Spacing& spacing, int64_t cases, int64_t outputs);

}  // namespace lockstep::volume
