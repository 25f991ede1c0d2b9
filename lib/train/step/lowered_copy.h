#pragma once

#include "lib/ops/lowered_weights.h"
#include "lib/train/step/flat_parameters.h"

namespace lockstep {

/// The 16-bit copy of the trainable parameters that layers on a GPU read under autocast. The optimiser writes it.
class LoweredCopy {
 public:
  /// `parameters` must outlive it.
  LoweredCopy(const FlatParameters& parameters, at::ScalarType type);

  const at::Tensor& values() const { return values_; }

  /// Converts the parameters if anything but the optimiser has written to them, as resuming does. Call it before each
  /// step, outside any CUDA graph.
  void refresh();

  /// Layers use the copy for as long as the result exists.
  [[nodiscard]] std::unique_ptr<ops::UseLoweredWeights> use() const {
    return std::make_unique<ops::UseLoweredWeights>(parameters_.values(), values_);
  }

 private:
  const FlatParameters& parameters_;
  at::Tensor values_;
  int64_t writes_seen_ = -1;
};

}  // namespace lockstep
