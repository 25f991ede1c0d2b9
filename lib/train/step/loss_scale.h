#pragma once

#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Keeps fp16 gradients in range as PyTorch's GradScaler does: the loss is multiplied by a scale. A step that
/// overflows is skipped and halves the scale, and 2,000 steps without an overflow double it. The check runs on the
/// summed gradients, which are identical on every rank, so the ranks agree without communicating. Nothing is read back.
class LossScale {
 public:
  LossScale(double first, at::Device device);

  at::Tensor apply(const at::Tensor& loss) const { return loss * scale_; }

  /// Divides `gradients` by the scale, and adapts the scale. Returns a float32 scalar: 1 if the step must be skipped.
  at::Tensor remove(const at::Tensor& gradients);

  /// The state for a checkpoint. It shares this object's memory, so copying into it restores the state.
  NamedTensors state() const;

  // These two wait for the GPU.
  double factor() const { return scale_.item<double>(); }
  int64_t skipped_steps() const { return skipped_.item<int64_t>(); }

 private:
  at::Tensor scale_;
  at::Tensor streak_;  // Steps since the factor last changed.
  at::Tensor skipped_;
};

}  // namespace lockstep
