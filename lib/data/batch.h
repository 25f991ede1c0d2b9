#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

/// One micro-batch. It consists of named tensors only, so the training loop can move it to a GPU without knowing the
/// family. Samples of different sizes are concatenated, with index tensors beside them.
struct Batch {
  std::map<std::string, at::Tensor> tensors;
  /// Counts that the labels determine, such as valid pixels: one for each name in LossLayout::counts.
  std::vector<int64_t> counts;
  // The loader sets the remaining members.
  int64_t samples = 0;
  at::Tensor keys;         ///< int64 [samples]: the random key of each sample, for dropout.
  bool stands_in = false;  ///< True for a placeholder that only takes part in collectives; see Draw::stands_in.
  double seconds_making = 0;
  /// Seeds LibTorch's random generator for the forward pass. It is the first key, kept on the host.
  std::optional<uint64_t> seed;

  const at::Tensor& operator[](const std::string& name) const { return tensors.at(name); }

  /// Pointers to the keys and to all named tensors, for moving them to another device.
  std::vector<at::Tensor*> all_tensors() {
    std::vector<at::Tensor*> all{&keys};
    for (auto& [name, tensor] : tensors) all.push_back(&tensor);
    return all;
  }
};

}  // namespace lockstep
