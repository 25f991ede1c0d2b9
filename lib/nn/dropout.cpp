#include "lib/nn/dropout.h"

#include <ATen/ATen.h>

#include "lib/nn/keyed_random.h"

namespace lockstep::nn {

at::Tensor Dropout::forward(const at::Tensor& input, const at::Tensor& keys) const {
  if (!is_training() || share_ == 0 || input.numel() == 0) return input;
  const at::Tensor uniform = keyed_uniform(keys, number_, input.numel() / input.size(0));
  const at::Tensor dropped = falls_below(uniform, share_).view(input.sizes());
  return (input / (1 - share_)).masked_fill_(dropped, 0);
}

at::Tensor Dropout::forward_by_channel(const at::Tensor& input, const at::Tensor& keys) const {
  if (!is_training() || share_ == 0) return input;
  return input * forward(at::ones({input.size(0), input.size(1), 1, 1}, input.options()), keys);
}

}  // namespace lockstep::nn
