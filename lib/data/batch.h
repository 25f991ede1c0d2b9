#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Batch;

/// Pads the batches of a family whose shapes change from step to step, so that a few CUDA graphs can serve them all.
class Padder {
 public:
  virtual ~Padder() = default;
  /// The sizes that change, such as the number of rows of each table. Every batch has the same number of them.
  virtual std::vector<int64_t> sizes(const Batch& batch) const = 0;
  /// Grows each size to its capacity, which is larger unless both are 0. The padding must not change the loss or the
  /// gradient. Sizes that are equal in every batch get equal capacities.
  virtual void pad(Batch& batch, const std::vector<int64_t>& capacities) const = 0;
};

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
  /// The family sets this member if its LossLayout::pads_batches is true.
  std::shared_ptr<const Padder> padder;

  const at::Tensor& operator[](const std::string& name) const { return tensors.at(name); }

  /// Pointers to the keys and to all named tensors, for moving them to another device.
  std::vector<at::Tensor*> all_tensors() {
    std::vector<at::Tensor*> all{&keys};
    for (auto& [name, tensor] : tensors) all.push_back(&tensor);
    return all;
  }
};

}  // namespace lockstep
