#pragma once

#include <optional>
#include <vector>

#include "lib/family/family.h"

namespace lockstep {

/// The input of one step on one rank. Every value that changes from step to step and enters the arithmetic is in a
/// tensor, so that the step can be replayed as a CUDA graph.
struct StepInput {
  int64_t step = 0;
  int64_t samples = 0;         ///< The size of the global batch.
  std::vector<Batch> batches;  ///< This rank's micro-batches. It may have none.
  Counts counts;               ///< The denominators of the loss, over the global batch.
  at::Tensor rate;             ///< The learning rate.
  /// Set if the schedule cycles the momentum. On a GPU, Optimizer::upload_momentum() also puts it into a tensor.
  std::optional<double> momentum;
  int64_t micro_batches = 0;  ///< The number of micro-batches on all ranks together.
  int64_t size_class = 0;     ///< Which of the SizeClasses the batches are padded to, if they are padded.

  /// Every tensor, always in the same order.
  std::vector<at::Tensor*> tensors() {
    std::vector<at::Tensor*> all{&rate};
    for (auto& [name, count] : counts) all.push_back(&count);
    for (Batch& batch : batches) std::ranges::copy(batch.all_tensors(), std::back_inserter(all));
    return all;
  }
};

}  // namespace lockstep
