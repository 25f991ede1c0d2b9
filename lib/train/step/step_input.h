#pragma once

#include <optional>
#include <vector>

#include "lib/family/family.h"

namespace lockstep {

/// All that one step of one rank is given. What changes from step to step and enters the arithmetic is in a tensor,
/// so that the step can be replayed.
struct StepInput {
  int64_t step = 0;
  int64_t samples = 0;         ///< Of all ranks.
  std::vector<Batch> batches;  ///< This rank's, of which it may have none.
  Counts counts;
  at::Tensor rate;
  /// If the schedule moves it. The fused kernels take no tensor for it, so such steps are not replayed.
  std::optional<double> momentum;
  int64_t micro_batches = 0;  ///< Of all ranks.

  /// Every tensor, always in the same order.
  std::vector<at::Tensor*> tensors() {
    std::vector<at::Tensor*> all{&rate};
    for (auto& [name, count] : counts) all.push_back(&count);
    for (Batch& batch : batches) std::ranges::copy(batch.all_tensors(), std::back_inserter(all));
    return all;
  }
};

}  // namespace lockstep
