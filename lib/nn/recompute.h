#pragma once

#include <functional>

#include "lib/nn/layers.h"

namespace lockstep::nn {

using Segment = std::function<at::Tensor(at::TensorList inputs)>;

/// Returns segment(inputs) like torch.utils.checkpoint: it keeps only the inputs for the backward pass, which runs the
/// segment again. The segment may use the parameters of `owner` and no others. It must not draw random numbers or have
/// a batch norm.
at::Tensor recomputed(const Module& owner, const Segment& segment, at::TensorList inputs);

}  // namespace lockstep::nn
