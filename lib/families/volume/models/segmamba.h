#pragma once

// SegMamba (Xing et al., MICCAI 2024) as its authors' code has it, with that code's state dict keys.

#include "lib/families/volume/models/network.h"
#include "lib/imaging/volume.h"

namespace lockstep::volume {

constexpr const char* kSegMamba = "segmamba";

struct SegMambaOptions {
  int64_t channels = 4;
  int64_t outputs = 4;
  int64_t width = 48;
  std::vector<int64_t> depths = {2, 2, 2, 2};  ///< The number of Mamba layers in each of the four stages.
  bool recomputes = false;
};

std::shared_ptr<Network> make_segmamba(const SegMambaOptions& options);

/// Returns the smallest patch that the network can take and that contains `wanted`.
Extent segmamba_patch(const Extent& wanted);

}  // namespace lockstep::volume
