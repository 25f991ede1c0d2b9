#pragma once

#include "lib/family/family.h"

namespace lockstep {

/// The sums of one step that the loss sees over the whole global batch.
class GlobalSums {
 public:
  GlobalSums(const LossLayout& layout, const at::TensorOptions& options);

  bool needed() const { return !totals_.empty(); }
  void add(const Sums& local);
  /// Each add()'s values, laid out like flat().
  const std::vector<at::Tensor>& parts() const { return parts_; }

  /// All totals in one buffer, to be reduced.
  const at::Tensor& flat() const { return flat_; }

  /// Gives each global sum its total as value, with the gradient flowing to the local part unchanged.
  Sums substitute(Sums local) const;

 private:
  at::Tensor flat_;
  NamedTensors totals_;
  std::vector<at::Tensor> parts_;
};

}  // namespace lockstep
