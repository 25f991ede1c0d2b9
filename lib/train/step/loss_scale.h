#pragma once

#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Keeps fp16 gradients in range as PyTorch's GradScaler does: the loss is multiplied by a factor that halves at
/// each overflow, whose step is skipped, and doubles after 2,000 steps without one. It judges the gradients after they
/// are summed, which are the same bits on every rank, so all ranks agree without a word. Nothing is read back.
class LossScale {
 public:
  LossScale(double first, at::Device device);

  at::Tensor apply(const at::Tensor& loss) const { return loss * scale_; }

  /// Takes the factor out of `gradients`, and adapts it. Returns float32 []: 1 if the step must be skipped, else 0.
  at::Tensor remove(const at::Tensor& gradients);

  /// Shares its memory, as Optimizer::state() does.
  NamedTensors state() const;

  // These wait for the device.
  double factor() const { return scale_.item<double>(); }
  int64_t skipped_steps() const { return skipped_.item<int64_t>(); }

 private:
  at::Tensor scale_;
  at::Tensor streak_;  // Steps since the factor last changed.
  at::Tensor skipped_;
};

}  // namespace lockstep
