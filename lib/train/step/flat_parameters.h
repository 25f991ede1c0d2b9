#pragma once

#include <torch/nn/module.h>

#include <string>
#include <vector>

#include "lib/family/model_state.h"

namespace lockstep {

/// Moves a model's trainable parameters into one buffer, last layer first, which is about the order in which their
/// gradients become ready. Gradients and optimiser state use the same offsets and strides.
class FlatParameters {
 public:
  struct Entry {
    std::string name;
    at::Tensor parameter;
    int64_t offset = 0;
  };

  explicit FlatParameters(torch::nn::Module& model);

  const std::vector<Entry>& entries() const { return entries_; }
  const at::Tensor& values() const { return values_; }
  /// The buffer's number of elements, including the padding between parameters, which always stays zero.
  int64_t size() const { return values_.numel(); }

  /// The part of `buffer`, which is laid out like values(), that belongs to one parameter.
  static at::Tensor view(const at::Tensor& buffer, const Entry& entry);

 private:
  std::vector<Entry> entries_;
  at::Tensor values_;
};

}  // namespace lockstep
