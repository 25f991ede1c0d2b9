#pragma once

#include <unistd.h>

#include "lib/core/process.h"
#include "lib/family/entry.h"
#include "lib/weights/safetensors.h"

namespace lockstep::test {

/// Classification, which also traces its batches and logits.
FamilyEntry traced_classification();
/// Segmentation, which also traces its training batches.
FamilyEntry traced_segmentation();
FamilyEntry traced_points();
FamilyEntry traced_volume();
FamilyEntry traced_forecasting();

/// All that the loop promises a family: ragged batches, two denominators, a global forward sum, and parameters that
/// are frozen, never used, or used by some batches only.
FamilyEntry ragged();

/// Classification that is slow, stalls or miscomputes on request.
FamilyEntry faulty();

/// Classification with LibTorch's own batch norm and dropout, and a buffer that counts forward passes.
FamilyEntry torch_layers();

/// Writes the tensors to the folder that LOCKSTEP_TRACE names, if it is set. Main thread only.
inline void trace(const std::string& kind, const NamedTensors& tensors) {
  static int calls = 0;
  if (const auto folder = environment_variable("LOCKSTEP_TRACE")) {
    write_safetensors(Path(*folder) / fmt::format("{}-{:05}-{}.safetensors", kind, calls++, getpid()), {tensors});
  }
}

}  // namespace lockstep::test
