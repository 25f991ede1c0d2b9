#pragma once

#include "lib/nn/layers.h"

namespace lockstep::nn {

/// Dropout whose mask is a pure function of each sample's random key, so it is the same on any rank and device and
/// after a resume. The mask also changes at each replay of a CUDA graph, because the keys are among the graph's inputs.
class Dropout : public Module {
 public:
  /// `share` is the drop probability. Each Dropout of a model needs a different `number`, counted from 0.
  Dropout(double share, int64_t number) : share_(share), number_(number) {}

  /// `input` is [N, ...]. `keys` is int64 [N], from Batch::keys.
  at::Tensor forward(const at::Tensor& input, const at::Tensor& keys) const;
  /// Drops whole channels of [N, C, H, W].
  at::Tensor forward_by_channel(const at::Tensor& input, const at::Tensor& keys) const;

 private:
  double share_;
  int64_t number_;
};

}  // namespace lockstep::nn
