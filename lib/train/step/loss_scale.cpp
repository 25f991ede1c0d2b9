#include "lib/train/step/loss_scale.h"

#include <ATen/ATen.h>

namespace lockstep {

LossScale::LossScale(double first, at::Device device)
    : scale_(at::full({}, first, at::dtype(at::kFloat).device(device))),
      streak_(at::zeros_like(scale_, at::kInt)),
      skipped_(at::zeros_like(scale_, at::kLong)) {}

at::Tensor LossScale::remove(const at::Tensor& gradients) {
  at::Tensor overflowed = at::zeros_like(scale_);
  at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflowed, scale_.reciprocal());
  at::_amp_update_scale_(scale_, streak_, overflowed, /*scale_growth_factor=*/2, /*scale_backoff_factor=*/0.5,
                         /*growth_interval=*/2000);
  skipped_.add_(overflowed > 0);
  return overflowed;
}

NamedTensors LossScale::state() const {
  return {{"optimizer.loss_scale", scale_},
          {"optimizer.loss_scale_streak", streak_},
          {"optimizer.skipped_steps", skipped_}};
}

}  // namespace lockstep
