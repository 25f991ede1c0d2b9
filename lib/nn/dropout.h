#pragma once

#include "lib/nn/layers.h"

namespace lockstep::nn {

/// Dropout whose mask is a pure function of each sample's key: the same on any rank and device and after a resume,
/// and new at each replay of a captured step, because the keys are among its inputs.
class Dropout : public Module {
 public:
  /// The dropouts of one model need different `number`s, from 0.
  Dropout(double share, int64_t number) : share_(share), number_(number) {}

  /// input [N, ...]; keys int64 [N], from Batch::keys.
  at::Tensor forward(const at::Tensor& input, const at::Tensor& keys) const;
  /// Drops whole channels of [N, C, H, W].
  at::Tensor forward_by_channel(const at::Tensor& input, const at::Tensor& keys) const;

 private:
  double share_;
  int64_t number_;
};

}  // namespace lockstep::nn
