#pragma once

#include "lib/family/family.h"

namespace lockstep {

/// Holds the sums that a loss needs over the whole global batch (LossLayout::global_sums), for one step.
class GlobalSums {
 public:
  GlobalSums(const LossLayout& layout, const at::TensorOptions& options);

  /// False if the loss declares no global sums.
  bool needed() const { return !totals_.empty(); }
  /// Adds one micro-batch's sums.
  void add(const Sums& local);
  /// The values of each call to add(), laid out like flat().
  const std::vector<at::Tensor>& parts() const { return parts_; }

  /// All totals in one buffer, which the caller sums over ranks.
  const at::Tensor& flat() const { return flat_; }

  /// Replaces the value of each global sum in `local` by its total. The gradient still flows to the micro-batch's own
  /// part unchanged, and the other sums stay as they are.
  Sums substitute(Sums local) const;

 private:
  at::Tensor flat_;
  NamedTensors totals_;
  std::vector<at::Tensor> parts_;
};

}  // namespace lockstep
