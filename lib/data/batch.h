#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace lockstep {

/// One micro-batch. It is nothing but named tensors, so the loop can move it without knowing the family; a ragged
/// batch is its samples joined, with index tensors beside them.
struct Batch {
  std::map<std::string, at::Tensor> tensors;
  /// What the labels fix before the forward pass, such as valid pixels; one for each of LossLayout::counts.
  std::vector<int64_t> counts;
  /// The loader sets it.
  int64_t samples = 0;

  const at::Tensor& operator[](const std::string& name) const { return tensors.at(name); }
};

}  // namespace lockstep
