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
  /// The outputs of all layers for one sample, which stand for the memory that it needs.
  int64_t count_features(int64_t outputs) const;

  std::vector<Stage> stages;
  Extent patch;  ///< Rounded up to what the strides divide.
};

struct Proposal {
  Extent patch;
  int64_t batch;
};

/// For about 8 GB of GPU memory. `shape` is the median of the resampled cases.
Proposal propose_sizes(const std::array<double, 3>& shape, const Spacing& spacing, int64_t cases, int64_t outputs);

}  // namespace lockstep::volume
