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
  /// The loader sets these.
  int64_t samples = 0;
  at::Tensor keys;         ///< int64 [samples]: the key of each draw, for dropout.
  bool stands_in = false;  ///< As its draws do.
  double seconds_making = 0;

  const at::Tensor& operator[](const std::string& name) const { return tensors.at(name); }

  /// The keys and the named tensors, to move them.
  std::vector<at::Tensor*> all_tensors() {
    std::vector<at::Tensor*> all{&keys};
    for (auto& [name, tensor] : tensors) all.push_back(&tensor);
    return all;
  }
};

}  // namespace lockstep
